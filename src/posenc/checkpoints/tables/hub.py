"""The tensors of a model on the hub, read by byte ranges so that no other weights are fetched."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from posenc._errors import InvalidValueError
from posenc._extras import require
from posenc.checkpoints import hub
from posenc.checkpoints.tables.tensor import ByteReader

# Rows are asked for one at a time, and a request costs far more than these bytes do.
_CHUNK = 2**21


def cached(hub_id: str, file_name: str) -> Path | None:
    """The file's path, if it has been downloaded whole before."""
    client = _client(hub_id)
    try:
        path = client.try_to_load_from_cache(hub_id, file_name)
    except ValueError:
        return None
    return Path(path) if isinstance(path, str) else None


def remote_file(hub_id: str, file_name: str) -> tuple[int, ByteReader] | None:
    """The size of a file and a reader of its bytes, or None where the model has no such file."""
    client = _client(hub_id)
    try:
        url = client.hf_hub_url(hub_id, file_name)
        size = int(client.get_hf_file_metadata(url).size)
    except client.errors.EntryNotFoundError:
        return None
    except Exception as error:  # The hub's errors, and its HTTP client's, share no other base.
        raise InvalidValueError(hub.explain(hub_id, file_name, error)) from error

    @functools.lru_cache(maxsize=32)
    def chunk(index: int) -> bytes:
        first, last = index * _CHUNK, min((index + 1) * _CHUNK, size) - 1
        headers = {**client.utils.build_hf_headers(), "Range": f"bytes={first}-{last}"}
        try:
            response = client.get_session().get(url, headers=headers, timeout=60)
            client.utils.hf_raise_for_status(response)
        except Exception as error:
            raise InvalidValueError(hub.explain(hub_id, file_name, error)) from error
        if len(response.content) != last + 1 - first:
            raise InvalidValueError(
                f"the hub did not send the part of {hub_id}/{file_name} that was asked for; "
                "download the file and give its path"
            )
        return bytes(response.content)

    def pieces(offset: int, stop: int) -> Iterator[bytes]:
        for index in range(offset // _CHUNK, -(-stop // _CHUNK)):
            yield chunk(index)[max(offset - index * _CHUNK, 0) : stop - index * _CHUNK]

    return size, lambda offset, count: b"".join(pieces(offset, offset + count))


def _client(hub_id: str) -> Any:
    purpose = f"{hub_id} is not a file or folder, and reading it from the hub"
    require("huggingface_hub.errors", purpose)
    require("huggingface_hub.utils", purpose)
    return require("huggingface_hub", purpose)
