from splitbill.__main__ import main


def test_settle_prints_the_payments(tmp_path, capsys):
    file = tmp_path / "lunch.txt"
    file.write_text("a | 10 | a, b | lunch\n")
    assert main(["settle", str(file)]) == 0
    assert capsys.readouterr().out == "b pays a 5.00\n"


def test_a_missing_file_is_an_error(tmp_path, capsys):
    assert main(["balances", str(tmp_path / "absent.txt")]) == 1
    assert "absent.txt" in capsys.readouterr().err
