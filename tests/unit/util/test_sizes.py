import pytest

from envbuilder.util.sizes import format_size, parse_size


def test_units_are_decimal_unless_marked_or_requested_as_binary():
    assert [parse_size(text) for text in ("0", "7b", "1.5GB", " 2 m ", "1GiB")] == [0, 7, 15 * 10**8, 2 * 10**6, 2**30]
    assert [parse_size(text, binary=True) for text in ("512m", "8GB", "8 GiB")] == [2**29, 2**33, 2**33]


@pytest.mark.parametrize("text", ["50", "", "-1g", "1x", "g"])
@pytest.mark.parametrize("binary", [False, True])
def test_an_invalid_size_is_rejected(text, binary):
    with pytest.raises(ValueError, match="is not a size"):
        parse_size(text, binary=binary)


def test_sizes_are_formatted_in_megabytes_or_gigabytes():
    assert (format_size(3e6), format_size(1.26e9), format_size(2**31, binary=True)) == ("3 MB", "1.3 GB", "2.0 GiB")
