from datetime import date

import pytest

from ubix_engine import UbixError
from ubix_viewer.records.acuity import Acuity, AcuityNotation, AmbiguousAcuityError, parse_acuity
from ubix_viewer.records.date_parsing import AmbiguousDateError, DateOrder, parse_date


@pytest.mark.parametrize(
    ("text", "expected_text", "expected_letters"),
    [
        ("6/6", "6/6", 85),
        ("20 / 40", "20/40", 70),
        ("6/7,5", "6/7.5", 80),
        ("6/9-2", "6/9-2", 74),
        ("'20/200", "20/200", 35),
        ("1/60", "1/60", 0),
        ("70", "70 letters", 70),
        ("70.0", "70 letters", 70),
        ("0 Letters", "0 letters", 0),
        ("ETDRS 55", "55 letters", 55),
        ("logMAR 0.3", "0.3 logMAR", 70),
        ("0,30LogMAR", "0.3 logMAR", 70),
        ("-0.1", "-0.1 logMAR", 90),
        ("0.5 decimal", "0.5 decimal", 70),
        ("cf at 1 m", "CF", None),
        ("Hand movements", "HM", None),
        ("LP", "PL", None),
        ("NLP", "NPL", None),
    ],
)
def test_acuity_is_converted_to_letters_and_its_text_round_trips(text, expected_text, expected_letters):
    assert parse_acuity(text) == parse_acuity(expected_text) == Acuity(expected_text, expected_letters)


@pytest.mark.parametrize("text", ["0.3", "0", "1", "1.0", "0,5"])
def test_a_small_number_without_a_notation_is_ambiguous(text):
    with pytest.raises(AmbiguousAcuityError):
        parse_acuity(text)


def test_the_default_notation_applies_only_to_a_number_that_states_none():
    letters = [parse_acuity(text, AcuityNotation.DECIMAL).letters for text in ("0.1", "0.1 logMAR", "6/6")]
    assert letters == [35, 80, 85]


@pytest.mark.parametrize("text", ["", "good", "6/0", "60/6", "101", "70.5", "12-Jun", "4 logMAR", "0 decimal", "nan"])
def test_an_invalid_acuity_is_rejected(text):
    with pytest.raises(UbixError) as raised:
        parse_acuity(text)
    assert raised.type is UbixError


@pytest.mark.parametrize(
    "text",
    [
        *("2024-01-31", "2024/1/31", "20240131", "2024-01-31 00:00:00", "2024-01-31T09:30:00Z"),
        *("31/01/2024", "1/31/2024", "31.01.2024", "31 Jan 2024", "31-JAN-24", "January 31st, 2024"),
    ],
)
def test_an_unambiguous_date_is_parsed(text):
    assert parse_date(text) == date(2024, 1, 31)


@pytest.mark.parametrize("text", ["03/04/2024", "3.4.2024", "03-04-24"])
def test_an_ambiguous_date_needs_an_order(text):
    with pytest.raises(AmbiguousDateError):
        parse_date(text)
    assert [parse_date(text, order) for order in DateOrder] == [date(2024, 4, 3), date(2024, 3, 4)]


@pytest.mark.parametrize("text", ["", "45322", "31/02/2024", "2024-13-01", "1 Foo 2024", "Jan 2024"])
def test_an_invalid_date_is_rejected(text):
    with pytest.raises(UbixError) as raised:
        parse_date(text)
    assert raised.type is UbixError
