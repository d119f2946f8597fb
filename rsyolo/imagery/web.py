"""Pictures at web addresses. An address may hold a password, so no message repeats it."""

import shutil
import string
import tempfile
import weakref
from base64 import b64encode
from http.client import HTTPException
from pathlib import Path
from urllib.error import URLError
from urllib.parse import quote, unquote, urlsplit
from urllib.request import Request, urlopen

from rsyolo.errors import UserError
from rsyolo.files import safe_name
from rsyolo.imagery.base import Image
from rsyolo.imagery.images import SUFFIXES, open_image
from rsyolo.imagery.radiometry import Radiometry


def picture_name(url: str) -> str | None:
    """The name of the file at `url`, if it is that of a picture. A VRT is only a list of other files."""
    name = safe_name(unquote(url.partition("#")[0].partition("?")[0].rpartition("/")[2]))
    is_picture = name.lower().endswith(SUFFIXES) and not name.lower().endswith(".vrt")
    return name if is_picture and url.lower().startswith("http") else None


def _download(url: str, path: Path) -> bool:
    """Whether `url` was a file. A camera may serve an endless stream under a picture's name."""
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    request = Request(quote(parts._replace(netloc=host).geturl(), string.punctuation))
    if login:
        request.add_unredirected_header("Authorization", f"Basic {b64encode(unquote(login).encode()).decode()}")
    with urlopen(request, timeout=60) as reply, path.open("wb") as file:
        if reply.headers.get_content_maintype() == "multipart":
            return False
        shutil.copyfileobj(reply, file)
        if reply.length:
            raise URLError("the connection ended early")
    return True


def fetch_picture(url: str, radiometry: Radiometry) -> Image | None:
    """The picture at `url`, in a file that lasts as long as the image does, or None if it is a stream."""
    folder = tempfile.TemporaryDirectory(prefix="rsyolo-", ignore_cleanup_errors=True)
    path, image = Path(folder.name, picture_name(url) or "picture"), None
    try:
        image = open_image(path, radiometry) if _download(url, path) else None
    except OSError as error:
        raise UserError(f"{path.name} could not be fetched: {getattr(error, 'reason', error)}.") from None
    except (ValueError, HTTPException):
        raise UserError(f"{path.name} could not be fetched: its address or the answer is malformed.") from None
    finally:
        if image:
            weakref.finalize(image, folder.cleanup)
        else:
            folder.cleanup()
    return image
