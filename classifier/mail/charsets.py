"""The charset labels that mail clients know, and the codec that each one stands for.

They are those of the WHATWG Encoding Standard, without their punctuation, and a few that only
mail uses. Most name a subset of what clients read them as, and senders rely on that.
"""

_LABELS = {
    "big5hkscs": "big5 big5hkscs cnbig5 cp950 csbig5 ms950 xxbig5",
    "cp1250": "cp1250 windows1250 xcp1250",
    "cp1251": "cp1251 windows1251 xcp1251",
    "cp1252": "cp1252 cp819 csisolatin1 ibm819 iso88591 iso885911987 isoir100 l1 latin1 "
    "windows1252 xcp1252 xuserdefined",
    "cp1253": "cp1253 windows1253 xcp1253",
    "cp1254": "cp1254 csisolatin5 iso88599 iso885991989 isoir148 l5 latin5 windows1254 xcp1254",
    "cp1255": "cp1255 windows1255 xcp1255",
    "cp1256": "cp1256 windows1256 xcp1256",
    "cp1257": "cp1257 windows1257 xcp1257",
    "cp1258": "cp1258 windows1258 xcp1258",
    "cp437": "cp437 ibm437",
    "cp850": "cp850 ibm850",
    "cp852": "cp852 ibm852",
    "cp866": "866 cp866 csibm866 ibm866",
    "cp874": "cp874 dos874 iso885911 tis620 windows874",
    "cp932": "cp932 csshiftjis ms932 mskanji shiftjis sjis windows31j xsjis",
    "cp949": "cp949 cseuckr csksc56011987 euckr isoir149 korean ksc5601 ksc56011987 "
    "ksc56011989 ms949 uhc windows949",
    "euc_jp": "cseucpkdfmtjapanese eucjp xeucjp",
    "gb18030": "chinese cp936 csgb2312 csiso58gb231280 euccn gb18030 gb2312 gb231280 gbk "
    "isoir58 ms936 xeuccn xgbk",
    "hz": "hzgb2312",
    "iso2022_jp_2": "iso2022jp2",
    "iso2022_jp_ext": "cp50220 cp50221 csiso2022jp iso2022jp iso2022jp1",
    "iso2022_kr": "csiso2022kr iso2022kr",
    "iso8859-10": "csisolatin6 iso885910 isoir157 l6 latin6",
    "iso8859-13": "iso885913",
    "iso8859-14": "iso885914",
    "iso8859-15": "csisolatin9 iso885915 l9 latin9",
    "iso8859-16": "iso885916",
    "iso8859-2": "csisolatin2 iso88592 iso885921987 isoir101 l2 latin2",
    "iso8859-3": "csisolatin3 iso88593 iso885931988 isoir109 l3 latin3",
    "iso8859-4": "csisolatin4 iso88594 iso885941988 isoir110 l4 latin4",
    "iso8859-5": "csisolatincyrillic cyrillic iso88595 iso885951988 isoir144",
    "iso8859-6": "arabic asmo708 csiso88596e csiso88596i csisolatinarabic ecma114 iso88596 "
    "iso885961987 iso88596e iso88596i isoir127",
    "iso8859-7": "csisolatingreek ecma118 elot928 greek greek8 iso88597 iso885971987 "
    "isoir126 suneugreek",
    "iso8859-8": "csiso88598e csiso88598i csisolatinhebrew hebrew iso88598 iso885981988 "
    "iso88598e iso88598i isoir138 logical visual",
    "koi8-r": "cskoi8r koi koi8 koi8r",
    "koi8-u": "koi8ru koi8u",
    "mac-cyrillic": "xmaccyrillic xmacukrainian",
    "mac-roman": "csmacintosh mac macintosh macroman xmacroman",
    "utf-16-be": "unicodefffe utf16be",
    "utf-16-le": "csunicode iso10646ucs2 ucs2 unicode unicodefeff utf16 utf16le",
    "utf-7": "unicode11utf7 utf7",
}
_CODECS = {label.encode(): codec for codec, labels in _LABELS.items() for label in labels.split()}
_PUNCTUATION = bytes(byte for byte in range(256) if not bytes([byte]).isalnum())


def codec(label: bytes) -> str:
    """Any other label means UTF-8, US-ASCII included: clients read ASCII as itself under all."""
    return _CODECS.get(label.translate(None, _PUNCTUATION).lower(), "utf-8")
