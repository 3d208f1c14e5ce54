"""What HTML says of its elements: which part words, which stand alone, and which end others."""

BLOCKS = frozenset(
    "address article aside blockquote center dd details dialog dir div dl dt fieldset figcaption "
    "figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr li main menu nav ol p pre section "
    "summary table ul".split()
)
TABLE_PARTS = frozenset("td th tr tbody thead tfoot caption".split())
# Any other tag does not part words, so "V<b>ia</b>gra" is read as it is shown.
PARTING = BLOCKS | TABLE_PARTS | set("a br img body button label option text input".split())
EMPTY = frozenset("area base br col embed hr img input link meta param source track wbr".split())
# Tags inside these are mere text.
RAW = frozenset("style script title textarea xmp iframe noembed noframes".split())
# Left open, these go on after the element around them has ended.
FORMATTING = frozenset("a b big code em font i nobr s small strike strong tt u".split())

_UNSEEN = "template datalist dialog rp audio video canvas select defs desc metadata symbol"
STYLED = dict.fromkeys(_UNSEEN.split(), "display:none;")
STYLED |= {"details": "visibility:hidden;", "summary": "visibility:visible;"}

# Bits for what a place in the page is inside.
P, A, ITEM, CELL, ROW, NO_TABLE = (1 << bit for bit in range(6))
# For a tag: the bits that stand in its way, those that it keeps, and those that it sets.
Nesting = tuple[int, int, int]
FREELY: Nesting = 0, -1, 0
NESTING = dict.fromkeys(BLOCKS, (P, -1, 0))
NESTING |= dict.fromkeys(("ul", "ol", "dl"), (P, ~ITEM, 0))
NESTING |= dict.fromkeys(("li", "dd", "dt"), (P | ITEM, -1, ITEM))
NESTING |= dict.fromkeys(("tbody", "thead", "tfoot", "caption"), (NO_TABLE | CELL | ROW, 0, 0))
NESTING |= dict.fromkeys(("td", "th"), (NO_TABLE | CELL, ROW, CELL))
NESTING |= {"tr": (NO_TABLE | CELL | ROW, 0, ROW), "table": (0, 0, 0)}
NESTING |= {"p": (P, -1, P), "a": (A, -1, A)}
