"""Parsing of the XML file of a vendor's export, and tolerant access to its numbers."""

import math
import re
from xml.etree.ElementTree import Element, ParseError, fromstring

from ubix_engine.errors import DamagedFileError, SizeLimitError
from ubix_engine.io.paths import InputPath, get_file_size, read_head

MAX_XML_BYTES = 128 * 2**20
_DECLARED_ENCODING = re.compile(rb"""<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")
_WINDOWS_ENCODINGS = {"shift_jis": "cp932", "gb2312": "gbk"}  # Windows writes these supersets under the base names.


def parse_xml(path: InputPath) -> Element:
    """Return the root element of the file at ``path``, read in the encoding that it declares."""
    file_size = get_file_size(path)
    if file_size > MAX_XML_BYTES:
        raise SizeLimitError(f"The XML file is too large: the limit is {MAX_XML_BYTES // 2**20} MB.")
    content = read_head(path, file_size)
    # Expat supports no multi-byte encoding other than UTF-8 and UTF-16.
    encoding = match[1].decode().lower() if (match := _DECLARED_ENCODING.match(content)) else None
    try:
        return fromstring(content.decode(_WINDOWS_ENCODINGS.get(encoding, encoding)) if encoding else content)
    except ParseError as error:
        raise DamagedFileError(f"The export's XML file is truncated or damaged: {error}.") from error
    except (LookupError, ValueError) as error:
        raise DamagedFileError("The export's XML file cannot be read in the encoding that it declares.") from error


def find_number(parent: Element, element_path: str) -> float:
    """Return the number at ``element_path``, with a decimal point or comma, or NaN if there is none."""
    try:
        number = float(parent.findtext(element_path, "").replace(",", "."))
    except ValueError:
        return math.nan
    return number if abs(number) < 1e15 else math.nan


def find_integer(parent: Element, element_path: str) -> int:
    """Return the integer at ``element_path``, or 0 if there is none."""
    number = find_number(parent, element_path)
    return 0 if math.isnan(number) else int(number)
