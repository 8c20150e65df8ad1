"""The ids of GS1, which EPCIS spells as URNs or as Digital Links."""

import re
from itertools import cycle
from urllib.parse import unquote

# A URN's scheme, and its link's path, which takes the GS1 key and then the serial number.
_PATHS = {"sgtin": "01/{}/21/{}", "lgtin": "01/{}/10/{}", "sscc": "00/{}", "sgln": "414/{}/254/{}", "gsrn": "8018/{}"}
_PATHS |= {"grai": "8003/0{}{}", "gdti": "253/{}{}"}
_URN = re.compile(rf"urn:epc:(?:id|idpat|class):({'|'.join(_PATHS)}):(\d+)\.(\d*)(?:\.(.*))?", re.ASCII)
_GIAI = re.compile(r"urn:epc:(?:id|idpat|class):giai:(\d+)\.(.*)", re.ASCII)  # It has no check digit.
_LINK = re.compile(r"https?://[^?#]*?/(00|01|253|414|8003|8004|8018)/(\d{6}[^/?#]*)([^?#]*?)/?([?#].*)?")
# A serial number makes a lot needless. The serial number * and a place's extension 0 stand for none.
_NEEDLESS = re.compile(r"/(22|10)/[^/]*(?=.*/21/)|/21/\*$|/254/0$")


def digital_link(text: str) -> str | None:
    """The one link for all spellings of an id. The other way round would need the length of each company's prefix."""
    if link := _LINK.fullmatch(text):
        path = f"{link[1]}/{link[2].zfill(14 if link[1] == '01' else 0)}{link[3]}"
    elif asset := _GIAI.fullmatch(text):
        path = f"8004/{asset[1]}{asset[2]}"
    elif urn := _URN.fullmatch(text):
        scheme, company, item, serial = urn.groups("")
        key = item[:1] + company + item[1:] if scheme in ("sgtin", "lgtin", "sscc") else company + item
        key += str(-sum(int(digit) * weight for digit, weight in zip(reversed(key), cycle((3, 1)))) % 10)
        path = _PATHS[scheme].format(key, serial)
    else:
        return None
    return f"https://id.gs1.org/{unquote(_NEEDLESS.sub('', path))}"
