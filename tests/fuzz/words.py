"""Pieces of mail, from which the fuzzer and the test of growth build their inputs."""

from classifier.mail.head import BOM

LINE_WORDS = [b"\r\n", b"\n", b"\r", b"\n\n", b"\n ", b"\n\t", b": ", b".", b"\r\n.\r\n", b"\r\n.."]
HEAD_WORDS = [
    BOM,
    b"From ",
    b">From ",
    b"X-Spam",
    b"X-Spam-Flag:",
    b"x-hamwise :",
    b"Subject:",
    b"Date:",
]
HTML_WORDS = (
    b"<!-- --> <style </style> <script <title> <div </div> <span </span> <a href= </a> <img style="
    b" display:none font-size:0 opacity:0 color:#fff &# &#x &nbsp; http:// @ xn-- [ ] %"
    b" <p> </p> <b> </b> <table> <tr> <td> </td> <li> <textarea> hidden class=a <!--[if var(--a)"
).split()
MIME_WORDS = (
    b"Content-Type: multipart/alternative multipart/digest message/rfc822 text/html text/plain"
    b" boundary= charset= utf-7 utf-16 iso-2022-jp base64 quoted-printable --b =? ?b? ?q? ?= From:"
    b" To: Date: Reply-To: Received: Message-ID: Authentication-Results: List-Unsubscribe:"
    b" \xe2\x80\xae \xe2\x80\x8b \xd0\xb0 \xcc\x81 \xef\xb7\xba \xf0\x9d\x90\x80"
).split()

CSS_WORDS = (
    b"display:none color: background: font: font-size: margin: left: transform: opacity: rgb( url("
    b" scale( var(--a) --a: !important /* */ @media (max-width:9px) :not( :is( [a= .a #a p > + 1e9"
    b" px em p{color:red} .a{ \\61"
).split()
