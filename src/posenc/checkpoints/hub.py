"""Reading the files of a model on the Hugging Face hub, all from the same commit."""

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

from posenc._errors import InvalidValueError
from posenc._extras import require
from posenc.checkpoints.hub_errors import explain, is_missing_file, is_temporary
from posenc.checkpoints.tables.tensor import ByteReader, file_reader

T = TypeVar("T")

# Callers read one row at a time. Fetching a block of this size costs far less than another request.
_BLOCK_BYTES = 2**21
# The wait before each retry, as in `hf_hub_download`.
_RETRY_SECONDS = (1, 2, 4, 8, 8)


@dataclass
class HubModel:
    """A folder of a model's repository. The first request pins the commit for later ones.

    Attributes:
        name: What the user typed.
        repository: The id alone, such as "openai/whisper-tiny".
        revision: The branch, tag or commit, where one was named.
        subfolder: The folder in the repository, or "". File names are relative to it.
        unlisted: The error from listing the files, if that failed and `files` has only cached ones.
    """

    name: str
    repository: str
    revision: str | None = None
    subfolder: str = ""
    unlisted: InvalidValueError | None = field(default=None, compare=False)
    _commit: str | None = field(default=None, compare=False)

    def fetch(self, file_name: str) -> Path:
        """Return the path of a file in the local cache, downloading the file if necessary."""
        client, file = self._client, self._in_repository(file_name)
        revision = self._commit or self.revision

        def download() -> Path:
            if self._commit is None and self._cached(file_name) is None:
                # Without a network this request fails at once. A download would retry for 23 s.
                try:
                    client.get_hf_file_metadata(
                        client.hf_hub_url(self.repository, file, revision=revision)
                    )
                except Exception as error:
                    if not is_temporary(error):
                        raise
            return Path(client.hf_hub_download(self.repository, file, revision=revision))

        path = self._request(download, file_name)
        # The path is snapshots/COMMIT/FILE.
        self._commit = path.parents[file.count("/")].name
        return path

    def fetch_either(self, file_name: str, other: str) -> Path:
        """Fetch `file_name`, or `other` in its absence. If both are absent, blame the first."""
        try:
            return self.fetch(file_name)
        except InvalidValueError as error:
            # A hub that is out of reach cannot say what it lacks, and the cache serves as usual.
            if not (is_missing_file(error.__cause__) or self._is_cached(other)):
                raise
            try:
                return self.fetch(other)
            except InvalidValueError as second:
                raised = error if is_missing_file(second.__cause__) else second
                raise raised from raised.__cause__

    @functools.cached_property
    def files(self) -> dict[str, int]:
        """The size of each file by name. If the hub cannot list them, only the cached files."""
        try:
            sizes = self._listing()
        except InvalidValueError as error:
            self.unlisted = error
            sizes = self._cached_listing(error)
        prefix = f"{self.subfolder}/" if self.subfolder else ""
        return {name[len(prefix) :]: sizes[name] for name in sizes if name.startswith(prefix)}

    def reader(self, file_name: str) -> ByteReader:
        """Return a reader for one of `files` that downloads only the requested byte ranges."""
        if cached := self._cached(file_name):
            return file_reader(cached)
        path = f"{self._model_info.id}@{self._commit}/{self._in_repository(file_name)}"
        open_file = functools.partial(self._file_system.open, path, block_size=_BLOCK_BYTES)
        # If the server ignores ranges, huggingface_hub would mistake the whole file for the
        # requested range. Reading one byte detects such a server.
        if len(self._request(lambda: open_file(cache_type="none").read(1), file_name)) > 1:
            raise InvalidValueError(
                f"the hub did not send the part of {self.name}/{file_name} that was asked for; "
                "download the file and give its path"
            )
        file = self._request(lambda: open_file(cache_type="blockcache"), file_name)

        def read(offset: int, size: int) -> bytes:
            file.seek(offset)
            data = bytes(file.read(size))
            if len(data) != size:
                raise EOFError("its reply was cut short")
            return data

        return lambda offset, size: self._request(lambda: read(offset, size), file_name)

    def _listing(self) -> dict[str, int]:
        self._commit = self._model_info.sha
        tree = functools.partial(
            self._client.HfApi().list_repo_tree, self._model_info.id, recursive=True
        )
        entries = self._request(lambda: list(tree(revision=self._commit)), "weights")
        return {entry.path: entry.size for entry in entries if hasattr(entry, "size")}

    def _cached_listing(self, error: InvalidValueError) -> dict[str, int]:
        try:
            snapshot = Path(
                self._client.snapshot_download(
                    self.repository,
                    revision=self._commit or self.revision,
                    local_files_only=True,
                    # Without this, the call fails unless the cache has every file.
                    ignore_patterns="*",
                )
            )
        except (OSError, ValueError):
            raise error from error.__cause__
        self._commit = snapshot.name
        files = filter(Path.is_file, snapshot.rglob("*"))
        return {file.relative_to(snapshot).as_posix(): file.stat().st_size for file in files}

    def _cached(self, file_name: str) -> Path | None:
        path = self._client.try_to_load_from_cache(
            self.repository, self._in_repository(file_name), revision=self._commit or self.revision
        )
        return Path(path) if isinstance(path, str) else None

    def _is_cached(self, file_name: str) -> bool:
        try:
            return self._cached(file_name) is not None
        except (OSError, ValueError):
            return False

    def _in_repository(self, file_name: str) -> str:
        return str(PurePosixPath(self.subfolder, file_name))

    def _request(self, request: Callable[[], T], file_name: str) -> T:
        """Make a request, and turn a failure into an error that explains it.

        huggingface_hub retries only some of its requests. A temporary failure is retried here,
        unless huggingface_hub has already used up the time allowed for retries.
        """
        waits, deadline = list(_RETRY_SECONDS), time.monotonic() + sum(_RETRY_SECONDS)
        while True:
            try:
                return request()
            except Exception as error:  # The hub's errors and its HTTP client's share no base.
                if not (waits and is_temporary(error) and time.monotonic() < deadline):
                    raise InvalidValueError(
                        explain(error, file_name, self.name, self.revision, self.subfolder)
                    ) from error
            time.sleep(waits.pop(0))

    @functools.cached_property
    def _model_info(self) -> Any:
        """The commit and the full id. `HfFileSystem` does not accept a short id such as "gpt2"."""
        request = functools.partial(
            self._client.HfApi().model_info,
            self.repository,
            revision=self._commit or self.revision,
            timeout=self._client.constants.HF_HUB_ETAG_TIMEOUT,
        )
        return self._request(request, "weights")

    @functools.cached_property
    def _file_system(self) -> Any:
        # A shared instance would remember a failure for the rest of the process.
        return self._client.HfFileSystem(skip_instance_cache=True)

    @property
    def _client(self) -> Any:
        purpose = f"{self.name} is not a file or folder, and reading it from the hub"
        return require("huggingface_hub", purpose)
