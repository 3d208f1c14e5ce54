import pytest
from hypothesis import given
from hypothesis import strategies as st

from classifier.lessons.users import SITE, Users

ALIASES = {
    "Sales@Example.org": "bob@example.org",
    "shop@example.com": "sales",
    "bob+club": "club",
    "a": "b",
    "b": "a",
}
USERS = Users(ALIASES, "+", ["Example.org"])


@pytest.mark.parametrize(
    "address",
    ["bob", "Bob@EXAMPLE.org", "bob+tag@example.org", '<"bob"@example.org.>', "SHOP+x@example.com"],
)
def test_spellings_and_aliases_are_one_user(address):
    assert USERS.name(address) == "bob"


def test_other_people_stay_apart():
    assert USERS.name("bob@example.com") == "bob@example.com"
    assert USERS.name("bob+club@example.org") == "club"
    assert Users(delimiter="").name("bob+tag@example.org") == "bob+tag@example.org"
    assert Users(delimiter="+-").name("bob-a+b@my-host.example") == "bob@my-host.example"
    assert USERS.name("Jose\u0301@example.org") == USERS.name("JOSÉ")


def test_several_users_get_the_sites_score_in_any_order():
    assert USERS.for_recipients(["bob@example.org", "sales@example.org"]) == "bob"
    assert USERS.for_recipients(["bob", "club"]) == USERS.for_recipients(["club", "bob"]) == SITE
    assert USERS.for_recipients([]) == SITE


@given(st.lists(st.sampled_from([*'ab+@<>". É\udcff', "example.org"]), min_size=1).map("".join))
def test_a_name_stands_for_itself_and_never_for_the_site(address):
    name = USERS.name(address)
    assert name != SITE
    assert USERS.name(name) == name
    assert name.encode()
