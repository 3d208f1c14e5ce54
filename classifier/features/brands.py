"""The names that fraud borrows, and whether a site may be the name's own."""

import re
from functools import lru_cache

# A name, then any other names under which the firm registers its domains. Surnames and everyday
# words are left out, unless a second word makes them plain.
_FIRMS = """
aaa, abnamro, acehardware, adobe adobesign echosign, aeon, aetna, airbnb, alibaba, aliexpress,
allegro allegromail, amazon amazonses amazonaws aws, ameli, americanas, americanexpress aexp amex,
amex americanexpress aexp, apple icloud itunes, auspost, bancodobrasil bb, bankofamerica bofa,
barclays, bbva, bestbuy, binance, bitfinex, bitpanda, bitvavo, blockchain, bluecross bcbs,
bnpparibas, bradesco, caixa, caixabank, canadapost, capitalone, carrefour, cashapp cash square,
chasebank chase, chronopost, citibank citi, coinbase, colissimo laposte, commerzbank, correios,
correos, costco, cpanel, creditagricole, ctt, cvs, decathlon, detran, deutschebahn bahn,
deutschebank db, deutschepost, dewalt, dhl, digid, disney disneyplus, dkb, docusign, dpd, dropbox,
ebay, edeka, evri, exodus, facebook facebookmail meta, fedex, geeksquad bestbuy, geico, gls,
gmail google, godaddy, google youtube, harborfreight, hmrc, homedepot, hsbc, hulu, icloud apple,
ikea, inpost, instagram facebookmail, intesasanpaolo, ionos, irs, itau, jcb, kaufland, kohls,
kraken, kroger, kucoin, laposte, ledger, leroymerlin, lidl, linkedin, livelo, lowes, marriott,
mastercard, mcafee, mediamarkt, medicare, mercadolivre, mercadopago, mercari, metamask,
microsoft microsoftonline office outlook azure sharepoint, mygov, natwest, netflix, norton,
nubank, office365 microsoft, omahasteaks, onedrive microsoft, opensea, oralb, parkside lidl,
paypal, paypay, postbank, posteitaliane poste, postnl, postnord, primevideo amazon,
quickbooks intuit, rabobank, rakuten,
receitafederal rfb, revolut, rewe, ripple, robinhood, rossmann, roundcube,
royalmail, saison, samsclub, santander, schwab, serasa, sharepoint microsoft, shein, siriusxm,
smbc vpass, sparkasse, spotify, starbucks, statefarm, strato, swisspost post, targobank, telekom,
temu, tesco, tmobile, tractorsupply, trezor, trustwallet, tupperware, unitedhealthcare uhc, ups,
usaa, usps, venmo, verizon, volksbank vr, walgreens, walmart, wellsfargo, wetransfer, whatsapp,
xfinity comcast, yeti, zelle,
アマゾン amazon, イオン aeon, 楽天 rakuten, 三井住友 smbc vpass, 三菱ufj mufg, みずほ mizuho,
メルカリ mercari, えきねっと ekinet, ヤマト運輸 kuronekoyamato, 佐川急便 sagawa, 日本郵便 japanpost,
セゾン saison, エポス epos 01epos, 国税庁 nta, etc利用 etcmeisai, 東京電力 tepco, ゆうちょ jpbank
"""
_OWN = {names[0]: tuple(names) for firm in _FIRMS.split(",") if (names := firm.split())}
_UNSPACED = [name for name in _OWN if not name.isascii()]
_WORD = re.compile(r"[a-z0-9]+")
_PLAIN = str.maketrans("áàãâéèêíóõôúüç", "aaaaeeeiooouuc", "'’®™")


@lru_cache(maxsize=1024)
def named_in(text: str) -> frozenset[str]:
    """The brands in a short lower-case text."""
    words = _WORD.findall(text.replace("'", "") if text.isascii() else text.translate(_PLAIN))
    pairs = list(map(str.__add__, words, words[1:]))
    found = _OWN.keys() & {*words, *pairs, *map(str.__add__, pairs, words[2:])}
    if not text.isascii():
        found.update(name for name in _UNSPACED if name in text)
    return frozenset(found)


def may_own(brands: frozenset[str], domain: str) -> bool:
    """Whether a registered domain is named for one of the brands."""
    firm = domain.partition(".")[0].replace("-", "")
    return ".gov" in domain or any(
        firm.startswith(name) or (len(name) > 4 and firm.endswith(name))
        for brand in brands
        for name in _OWN[brand]
    )
