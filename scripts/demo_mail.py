"""A few weeks of made-up mail for two users, for the demo of the web page."""

# ruff: noqa: E501  (one message to a line)

import random
from collections.abc import Iterator
from datetime import UTC, datetime
from email.message import EmailMessage
from email.utils import format_datetime
from typing import NamedTuple

USERS = ("alice@example.org", "bob@example.org")
DAYS = 26

# Sender | subject | text. {n} is a number that differs each time; " / " parts a choice of subjects.
GOOD = """
Maya <maya@example.net> | Lunch on Thursday? / Re: lunch / Shall we try the new place? | Are you free around half past twelve? I could book the place by the canal.
Tom <tom@example.com> | Re: notes from the planning meeting / Re: the report / Comments on chapter two | Thanks, I have added my comments to the second section. Let's go through them tomorrow.
Dad <dad@example.net> | Photos from the weekend | Here are the ones from the walk. Your mother says the third is the best. Ring us on Sunday.
Corner Books <orders@books.example> | Your order {n} is on its way | Your two books left our shop today and should reach you on Friday. Order number {n}.
City Library <loans@library.example> | Two books are due back next week | The loans on card {n} end on Monday. You can renew them at the desk or in your account.
Build server <ci@code.example> | Build {n} passed on main | All 412 tests passed in 6 minutes. The change was: fix the date parser for leap years.
Northline Rail <tickets@rail.example> | Your tickets for Saturday, booking {n} | Your train leaves at 09:14 from platform 2. Coach C, seats 41 and 42.
Allotment Society <list@allotments.example> | Seed swap and work day | We meet at the shed at ten. Bring gloves, and any seed that you have left over.
Hillside Dental <desk@dental.example> | Reminder: your check-up on Tuesday | We look forward to seeing you at 15:40. Please ring the desk if you need another time.
Jonas <jonas@example.com> | Treffen am Freitag | Hallo, passt dir Freitag um drei? Ich bringe die Unterlagen mit. Viele Grüße, Jonas
Inès <ines@example.net> | Re: week-end à Lyon | Bonne idée ! Je regarde les trains ce soir et je te dis. Bises, Inès
Brook Energy <bills@energy.example> | Your statement is ready | You used 212 kWh last month. Your usual payment will be taken on the 28th. Account {n}.
Priya <priya@example.com> | Draft of the budget, second try | I moved the travel costs into the third quarter. Could you check the totals before I send it?
Oak Lane School <office@school.example> | Trip to the science museum | The coach leaves at 8:30 on Wednesday. Children need a packed lunch and a raincoat.
"""
BORDERLINE = """
Trail Outfitters <news@outfitters.example> | Last chance: 30% off winter jackets / New boots are in / Members save twice this week | Our sale ends at midnight. Shop now and get free shipping on every order. Unsubscribe at any time.
Lumen Cinema <club@cinema.example> | You have a free ticket waiting / This week's films, and a gift for you / Your points expire soon | As a club member you have earned a free ticket. Claim it before the end of the month.
Sam <sam@example.net> | look at this / ha! / as promised | http://photos.example/a/{n} you will love it
Growth Partners <hello@growth.example> | Quick question about your website / Following up / Did you see my last note? | I noticed your site and have some ideas to bring you more customers. Do you have ten minutes this week?
Riverside Shelter <give@shelter.example> | Can you help us this winter? / Your gift is doubled until Friday / Thank you for last year | Your donation of any amount gives a warm bed to someone tonight. Please give today.
Cloud Notes <security@notes.example> | Please confirm your email address | Click the link to confirm your account: https://notes.example/confirm/{n}
Pasta Presto <offers@pasta.example> | Two for one, tonight only / We miss you! / Free delivery all weekend | Order online before nine and your second pizza is free. Use the code {n}.
"""
SPAM = """
PayPal Support <service@secure-pay{n}.example> | Your account has been limited | Dear customer, we noticed unusual activity. Verify your account within 24 hours or it will be suspended: http://192.0.2.7/login
Prize Office <claims@lucky-draw.example> | CONGRATULATIONS! You have won $2,500,000 | Your email address won our lottery. To claim your prize send your full name, address and bank details.
Parcel Service <notice@parcel-fee.example> | We could not deliver your parcel | Your package is on hold. Pay the customs fee of $1.99 now to avoid its return: http://parcel-fee.example/pay/{n}
The Barrister <chambers@estate-claims.example> | Urgent and confidential business proposal | Dear friend, my late client left 10.5 million dollars and no next of kin. I need your assistance to transfer the funds.
Online Pharmacy <sales@cheap-pills.example> | Best prices, no prescription needed!!! | Buy cheap pills online. Discreet shipping, 80% discount, satisfaction guaranteed. Order now!
Crypto Profits <team@coin-riches.example> | Turn $250 into $9,000 in one week / Your payout is waiting / Quit your job today | Our bitcoin trading robot earns money while you sleep. Guaranteed profit, no risk. Register now!
Mail Administrator <admin@mailbox-quota.example> | Your password expires today | Your mailbox is full and will be closed. Click here to keep your password: http://mailbox-quota.example/{n}
Kundenservice <info@konto-sicher.example> | Ihr Konto wurde gesperrt | Sehr geehrter Kunde, bestätigen Sie sofort Ihre Daten, sonst wird Ihr Konto gelöscht: http://konto-sicher.example/{n}
"""


class Sample(NamedTuple):
    time: float
    user: str
    raw: bytes
    wanted: bool


def samples(now: float) -> list[Sample]:
    """Oldest first, and the same each time but for the dates."""
    return sorted(_samples(now, random.Random(4)), key=lambda sample: sample.time)


def _samples(now: float, chance: random.Random) -> Iterator[Sample]:
    kinds = ((GOOD, True, 2, 6), (BORDERLINE, True, 0, 1), (SPAM, False, 1, 3))
    for user in USERS:
        for day in range(DAYS):
            for table, wanted, fewest, most in kinds:
                for line in chance.sample(table.strip().splitlines(), chance.randint(fewest, most)):
                    time = now - (day + chance.random()) * 24 * 3600
                    filled = line.format(n=chance.randrange(1000, 9999))
                    raw = _message(chance, time, user, *filled.split(" | "))
                    yield Sample(time, user, raw, wanted)


def _message(
    chance: random.Random, time: float, user: str, sender: str, subject: str, text: str
) -> bytes:
    message = EmailMessage()
    message["From"], message["To"] = sender, user
    message["Subject"] = chance.choice(subject.split(" / "))
    message["Date"] = format_datetime(datetime.fromtimestamp(time, UTC))
    message["Message-ID"] = f"<{time * 1000:.0f}@{sender.rpartition('@')[2]}"
    message.set_content(text)
    return message.as_bytes()
