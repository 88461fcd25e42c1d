"""Messages for failed requests to the Hugging Face hub."""

import errno

from posenc._extras import require

_TEMPORARY_STATUSES = (408, 429, 500, 502, 503, 504)
# The errors for a reply that was cut off. They are matched by name, because different releases of
# huggingface_hub use different HTTP clients.
_CUT_OFF = ("RemoteProtocolError", "ReadError", "ChunkedEncodingError", "ProtocolError")
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def is_temporary(error: Exception) -> bool:
    """Whether the hub was reached, and the same request may succeed in a moment."""
    cause = _cause(error)
    if _status(cause) in _TEMPORARY_STATUSES:
        return True
    # requests raises one ConnectionError for a connection that was dropped and for one that was
    # never made. Its argument, an error of urllib3, tells them apart.
    return any(type(each).__name__ in _CUT_OFF for each in (cause, *cause.args))


def is_missing_file(error: BaseException | None) -> bool:
    """Whether the hub lacks a file. A mirror may answer 404 without saying what it lacks."""
    errors = require("huggingface_hub.errors", "reading from the hub")
    cause = _cause(error) if isinstance(error, Exception) else None
    lacks_more = isinstance(cause, (errors.RepositoryNotFoundError, errors.RevisionNotFoundError))
    return cause is not None and _status(cause) == 404 and not lacks_more


def explain(
    error: Exception, file_name: str, name: str, revision: str | None, subfolder: str
) -> str:
    """Say why a request for a file of the model `name` failed, and what the user can do.

    Unless the hub has confirmed that the model exists, `name` may be a mistyped path, so the
    message also says that there is no such file or folder.
    """
    errors = require("huggingface_hub.errors", "reading from the hub")
    cause = _cause(error)
    status, local = _status(cause), f"{name} is not a file or folder"
    instead = f"give the path of its {file_name}"
    if _is_bad_token(cause):
        return (
            f"{local}, and the hub does not accept your token; run `hf auth login`, or correct or "
            "unset HF_TOKEN"
        )
    if isinstance(cause, errors.GatedRepoError):
        return f"{name} is gated: accept its terms on the hub and run `hf auth login`, or {instead}"
    if isinstance(cause, errors.RevisionNotFoundError):
        return (
            f"{name}: the model has no revision {revision or 'main'} on the hub; after the @, give "
            "one of its branches, tags or commits"
        )
    if status and isinstance(cause, errors.EntryNotFoundError):
        return (
            f"{name} has no {file_name} on the hub; name the subfolder that has one, as in "
            "org/name/subfolder, or download the file to read and give its path"
        )
    if status in (401, 404) or isinstance(cause, errors.HFValidationError):
        # A mirror of the hub may answer 404 without saying what it is that it lacks.
        is_vague = not isinstance(cause, errors.RepositoryNotFoundError)
        parts = {"model": True, "revision": revision, "subfolder": subfolder}
        what = " or ".join(part for part in parts if parts[part]) if is_vague else "model"
        return (
            f"{local}, and the hub has no such {what} that you may read; check the spelling, or "
            "for a private model run `hf auth login`"
        )
    if status:
        said = getattr(cause, "server_message", None)
        reply = f"HTTP {status}: {said[:200]}" if said else f"HTTP {status}"
        if status == 403:
            return (
                f"{local}, and the hub or a proxy forbids access to it ({reply}); check the "
                f"spelling and your token's permissions, or {instead}"
            )
        return f"{local}, and the hub answered with {reply}; try again later, or {instead}"
    if isinstance(cause, OSError) and (cause.filename or cause.errno in _DISK_FULL):
        cache = require("huggingface_hub.constants", "reading from the hub").HF_HUB_CACHE
        return (
            f"{local}, and the hub's cache cannot be used ({cause.filename or cache}: "
            f"{cause.strerror}); set HF_HOME, or HF_HUB_CACHE, to a folder that you can write"
        )
    if isinstance(cause, errors.OfflineModeIsEnabled):
        reason = "HF_HUB_OFFLINE is set"
    else:
        reason = str(cause).partition("\n")[0] or type(cause).__name__
    return (
        f"{local}, the cache has no {file_name} for it, and the hub cannot be reached ({reason}); "
        f"check the spelling and the network, or {instead}"
    )


def _cause(error: Exception) -> BaseException:
    # Both `hf_hub_download` and `HfFileSystem` wrap a failed request in a FileNotFoundError.
    return (error.__cause__ or error) if isinstance(error, FileNotFoundError) else error


def _status(cause: BaseException) -> int | None:
    return getattr(getattr(cause, "response", None), "status_code", None)


def _is_bad_token(cause: BaseException) -> bool:
    if isinstance(cause, UnicodeEncodeError):
        return cause.object.startswith("Bearer ")
    if _status(cause) != 401:
        return False
    # The hub also answers 401 for a private or missing model, but only if the request has no token.
    response = cause.response  # type: ignore[attr-defined]
    has_token = "authorization" in response.request.headers
    return has_token and response.headers.get("X-Error-Code") != "RepoNotFound"
