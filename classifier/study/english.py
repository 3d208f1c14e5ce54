"""The built-in stop list: English function words, and the pieces that apostrophes leave."""

STOP_WORDS = """
a an the this that these those each every either neither some any no all both few more most other
such own same i me my mine myself we us our ours ourselves you your yours yourself yourselves he
him his himself she her hers herself it its itself they them their theirs themselves who whom whose
which what am is are was were be been being have has had having do does did doing can could may
might must shall should will would about above across after against along among around at before
behind below between by down during for from in into of off on onto out over through to under until
up upon with within without and but or nor so yet if because although though while as than then
when where why how here there again also just now once only too very not s t d ll m re ve
"""
