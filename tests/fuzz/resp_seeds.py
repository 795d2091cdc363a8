"""Conversations with the Redis port, each inline and as arrays. The first byte is the size of the pieces."""

BEGINNING = "GEOADD k 13.3 38.1 a 15 37.5 b 180 -85 c\nGEOADD k CH 13.4 38.1 a\n"
ENDINGS = [
    "GEOADD k NX 1 2 a\nGEOADD j XX CH 1 2 a\nZREM k a x\nGEOADD j 1 2 a 3 4 a\nZCARD k\nDEL k j\nEXISTS k j",
    "HELLO 3 AUTH u p SETNAME n\nGEOPOS k a x\nGEOHASH k c\nGEODIST k a b km\nZSCORE k a\nZMSCORE k a b",
    "GEOSEARCH k FROMLONLAT 15 37 BYRADIUS 200 km ASC WITHDIST WITHHASH WITHCOORD\n" * 2,
    "GEOSEARCH k FROMMEMBER a BYBOX 400 inf mi DESC COUNT 1\nGEOSEARCH k FROMMEMBER x BYBOX 400 inf mi DESC COUNT 1",
    "GEOSEARCH k BYPOLYGON 3 12 37 16 37 14 40 COUNT 99 ANY\n" * 2,
    "GEOSEARCH k FROMMEMBER a COUNT 2 WHERE id=$2or(id>$1) PARAMS 1 a TEXTPARAMS 1 7\n" * 2,
    "GEORADIUS k 15 37 900 km STOREDIST d\nGEORADIUSBYMEMBER_RO k a 1 ft\nZRANGE d 0 -1 WITHSCORES",
    "GEOSEARCHSTORE d k FROMMEMBER a BYRADIUS 9 m\nRENAME d k\nRENAMENX k j\nTYPE j\nSCAN 0 MATCH [j]* TYPE zset",
    "ZRANGE k (1 +inf BYSCORE LIMIT 1 2 REV\nZREVRANGE k -2 -1\nZSCAN k 0 COUNT 5 NOSCORES\nKEYS ?\nDBSIZE",
    "MULTI\nZREM k a\nDEL k\nGEOADD k CH 1 2 a\nDEL k\nEXEC\nMULTI\nZCARD k\nEXEC\nMULTI\nDISCARD",
    "AUTH p\nPING\nECHO \"a\\x41\\n\"\nSELECT 0\nCLIENT SETNAME 'n'\nINFO server\nCONFIG GET *\nCOMMAND INFO del\nQUIT",
]


def as_arrays(text):
    lines = [line.split() for line in text.splitlines()]
    return "".join(f"*{len(words)}\r\n" + "".join(f"${len(word)}\r\n{word}\r\n" for word in words) for words in lines)


RESP_SEEDS = [
    piece + form(BEGINNING + ending + "\n").encode()
    for ending in ENDINGS
    for piece, form in ((b"\xff", str), (b"\x06", as_arrays))
]
