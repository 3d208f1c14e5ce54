"""Results that must not mislead, and the forms in which they are given."""

import csv
import math
import re
import subprocess

import numpy as np
import openpyxl
import pytest
from sklearn.linear_model import LogisticRegression

import hamwise
from classifier import loading
from classifier.corpus.sources import Sources
from classifier.corpus.tables import Layout, rows
from classifier.study import fonts
from classifier.study.corpus import Corpus
from classifier.study.evaluation import folds
from classifier.study.learners import softmax
from classifier.study.report import blocks, contents, pdf
from classifier.training.calibration import normalised
from hamwise.cli import main
from tests.support.corpora import (
    MAIL,
    chosen,
    corpus,
    folders,
    message,
    run,
    run_json,
    table,
    texts,
)
from tests.support.programs import need


@pytest.fixture
def topics(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders(tmp_path / "sorted", texts())
    return table(tmp_path / "topics.csv", texts())


def labels(path, **layout):
    return [document.label for document in rows(str(path), Layout(**layout))]


def test_each_step_keeps_what_the_user_strips(tmp_path, capsys):
    for at, (label, text) in enumerate(texts(noise=0.7)):  # only the header tells the class
        (tmp_path / label).mkdir(exist_ok=True)
        (tmp_path / label / str(at)).write_text(f"Subject: {label}\n\n{text}\n")
    setups = "--setup", "multinomial", "--setup", "multinomial strip=digits"
    figures = run_json(capsys, "compare", tmp_path, "--strip", "headers", *setups)
    assert figures["comparisons"][0]["difference"] == 0
    mail = Corpus(Sources().documents([str(tmp_path)]))
    study = contents.Study(
        mail, folds.stratified(mail.labels, 2), "", {"strip": ("headers",)}, "tree"
    )
    (steps,) = (b.rows for b in study.blocks("") if "Each step" in getattr(b, "caption", ""))
    changes = {row[0]: row[3:5] for row in steps}
    assert changes["Strip digits"] == ["0", "0"]
    assert "Strip headers" not in changes


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("evaluate sorted --where year=2018 --folds 2", "--where has no effect"),
        ("evaluate topics.csv --test sorted --test-where a=b", "--test-where has no effect"),
        ("classify sorted --text-column 2", "--text-column has no effect"),
        ("evaluate topics.csv --sheet a --folds 2", "is no workbook"),
        ("sweep topics.csv --learner multinomial --vary cost=1,2", "cost has no effect"),
        ("train topics.csv -o m --learner softmax --smoothing 2", "smoothing has no effect"),
        ("train topics.csv -o m --learner tree --unlabelled sorted", "unlabelled has no effect"),
        ("train topics.csv -o m --em-rounds 3", "every document has a label"),
        ("evaluate topics.csv --select tfidf", "without keep"),
        ("compare topics.csv --depth 2", "it is for tree"),
        ("inspect topics.csv --levels 2", "is no tree"),
        ("classify sorted --encoding cp1252", "--encoding has no effect"),
        ("report topics.csv --depth 2", "it is for tree"),
        ("evaluate topics.csv --folds 2 --user bob", "--user has no effect"),
    ],
)
def test_a_flag_with_no_effect_is_refused(topics, capsys, line, says):
    assert says in run(capsys, *line.split(), code=64)


def test_test_labels_that_training_lacks_are_named(topics, tmp_path, capsys):
    numbers = {"garden": "0", "kitchen": "2", "sailing": "4"}
    test = table(tmp_path / "test.csv", [(numbers[label], text) for label, text in texts(seed=1)])
    assert "--relabel 0=garden" in run(capsys, "evaluate", topics, "--test", test, code=65)
    printed = run(capsys, "evaluate", topics, "--test", test, "--relabel", "0=garden")
    assert main(["evaluate", str(topics), "--relabel", "gardn=x", "--holdout", "0.5"]) == 0
    assert "no document has the label 'gardn'" in capsys.readouterr().err
    assert "60 of 90 test documents are of a class that training lacks" in printed


def test_the_shipped_models_own_training_mail_is_pointed_out(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(loading, "SHIPPED", tmp_path / "shipped")
    run(capsys, "train", folders(tmp_path / "train", texts(MAIL)), "-o", loading.SHIPPED)
    test = folders(tmp_path / "test", texts(MAIL)[:4] + texts(MAIL, 3, seed=1))
    assert "4 of 10 test documents are also in training" in run(capsys, "evaluate", test)


def test_a_sweep_counts_overlap_on_its_test_set(topics, tmp_path, capsys):
    test = table(tmp_path / "test.csv", texts()[:4] + texts(each=2, seed=1))
    printed = run(capsys, "sweep", topics, "--test", test, "--vary", "keep=9,99", "--folds", 2)
    assert "4 of 10 test documents are also in training" in printed


@pytest.mark.parametrize("footer", ["Total,300", "TOTAL:,300\n,\nrows,300", "Zwischenstand,300"])
def test_a_footer_is_no_class(tmp_path, footer):
    (path := tmp_path / "a.csv").write_text(
        f"label,text\nham,300\nham,hi\nspam,total sale\n{footer}"
    )
    assert labels(path) == ["ham", "ham", "spam"]
    path.write_text("text,label\nhi,0\nhello you,0\nbuy,1\nTotal,300\n")
    assert labels(path) == ["0", "0", "1"]


def test_a_row_with_a_blank_label_is_left_out_and_named(tmp_path, capsys):
    path = table(tmp_path / "a.csv", [*texts(MAIL, 2), ("", "which is this"), *texts(MAIL, 1, 1)])
    for command in ["train", "-o", str(tmp_path / "m")], ["learn"]:
        assert main([*command, str(path)]) == 0
        printed = capsys.readouterr()
        assert re.search("3 (learned as )?ham, 3", printed.out)
        assert f"blank label: {path}:6" in printed.err
    assert run(capsys, "classify", path).count("\n") == 7


def test_a_workbook_is_a_table(tmp_path, capsys):
    book, path = openpyxl.Workbook(), tmp_path / "Mail.XLSX"
    book.active.append(["Notes on the data"])
    sheet = book.create_sheet("Data")
    for row in ["My survey"], [], ["year", "Text", "Label"], [2018, "hi", 0], [2019.0, 7, 1]:
        sheet.append(row)
    sheet.append([2019, "a, b", 1])
    sheet.append(["Total", "=COUNT(A4:A6)"])
    book.save(path)
    assert [(d.source[-1], d.label, d.read()) for d in rows(str(path))] == [
        ("4", "0", b"\nhi"),
        ("5", "1", b"\n7"),
        ("6", "1", b"\na, b"),
    ]
    assert labels(path, where=("year=2019",), sheet="data") == ["1", "1"]
    path.write_text("label,text\n")
    assert "no .xlsx workbook" in run(capsys, "classify", path, code=65)


def test_class_folders_may_be_separate_arguments(topics, tmp_path, capsys):
    (tmp_path / "sorted/garden/000").rename(tmp_path / "sorted/garden/hamlet1")
    figures = run_json(
        capsys, "evaluate", "sorted/garden", "sorted/kitchen/", "--test", "sorted/garden"
    )
    assert (figures["classes"], figures["accuracy"]) == (["garden", "kitchen"], 1)


def test_the_results_and_word_tables_by_hand(tmp_path, capsys):
    train = table(tmp_path / "train.csv", [("a", "x x y"), ("b", "y z")])
    test = table(tmp_path / "test.csv", [("a", "x"), ("a", "=  z")])
    flags = "--learner", "multinomial"
    run(
        capsys,
        "evaluate",
        train,
        "--test",
        test,
        *flags,
        "--results",
        tmp_path / "r.csv",
        "--plot",
        tmp_path / "c.svg",
    )
    head, first, second = csv.reader((tmp_path / "r.csv").read_text().splitlines())
    assert head == ["number", "text", "guess", "score a", "score b", "true class", "result"]
    assert first[:3] + first[5:] == ["1", "x", "a", "a", "right"]
    assert math.exp(float(first[3])) == pytest.approx((3 / 6) / (3 / 6 + 1 / 5))
    assert (second[1], second[-1]) == ("'= z", "wrong")
    assert "Guessed class" in (tmp_path / "c.svg").read_text()
    printed = run(
        capsys, "evaluate", train, "--test", test, *flags, "--results", "-", "--format", "text"
    )
    assert printed.splitlines()[1].split("  ") == ["2", "= z", *second[2:]]
    run(capsys, "inspect", train, *flags, "--table", tmp_path / "words.txt")
    assert (tmp_path / "words.txt").read_text().startswith("1  x  2  0.5  0  0.2\n")
    top = run_json(capsys, "inspect", train, "--by", "count")["top"]
    assert top == {"a": [["x", 2], ["y", 1]], "b": [["y", 1], ["z", 1]]}


def test_non_ascii_can_be_stripped():
    terms = corpus([("a", "café 中文 ok")]).terms(chosen("multinomial strip=non-ascii"))
    assert sorted(map(terms.name, terms.counts.indices)) == ["caf", "ok"]


def test_l1_softmax_reaches_scikit_learns_optimum_with_few_words():
    mail = corpus(texts(noise=0.4))
    counts = mail.terms(chosen("multinomial")).counts
    ours = softmax.fit(counts, mail.labels, 3, 0.5, "l1")
    theirs = LogisticRegression(C=0.5, l1_ratio=1, solver="saga", tol=1e-6, max_iter=9999)
    theirs.fit(counts.sparse().toarray(), mail.labels)

    def objective(weights, bias):
        fitted = normalised(counts.sparse() @ weights.T + bias)
        return np.abs(weights).sum() - 0.5 * fitted[np.arange(90), mail.labels].sum()

    assert objective(*ours) == pytest.approx(objective(theirs.coef_, theirs.intercept_), rel=1e-3)
    assert (ours.weights == 0).mean() > 0.6


def test_training_and_many_classes_from_python(topics, tmp_path, capsys):
    names, words = zip(*texts(), strict=True)
    trained = hamwise.train(words, names, learner="softmax", penalty="l1", strip=["digits"])
    guess = trained.predict("Note: hoist the jib, and drop anchor")
    assert (guess.label, sum(guess.probabilities.values())) == ("sailing", pytest.approx(1))
    trained.save("m")
    assert hamwise.load_classifier("m").predict("Note: hoist the jib, and drop anchor") == guess
    assert run_json(capsys, "evaluate", topics, "--model", "m")["also_in_training"] == 90
    from_mail = hamwise.train(folders(tmp_path / "mail", texts(MAIL)))
    assert [p.label for p in from_mail.predict_all(map(message, MAIL.values()))] == ["ham", "spam"]
    for arguments, settings in ((words, names[1:]), {}), ((words,), {}), ((topics,), {"colour": 1}):
        with pytest.raises(hamwise.HamwiseError):
            hamwise.train(*arguments, **settings)


@pytest.mark.parametrize("threshold", [95, -1, math.nan])
def test_a_threshold_must_be_a_probability(threshold):
    with pytest.raises(hamwise.HamwiseError, match=r"0\.95"):
        hamwise.load(threshold=threshold)


def pdf_text(text):
    made = pdf.render("t", [blocks.Heading(text, 1), blocks.Table("c", [[text], ["{nb} " + text]])])
    return subprocess.check_output([need("pdftotext"), "-", "-"], input=made).decode()


def test_the_pdf_prints_chinese_and_korean():
    if fonts.for_text("中한").missing:
        pytest.skip("no font has Chinese and Korean")
    printed = pdf_text("中文 한국어")
    assert (printed.count("中文"), printed.count("한국어"), printed.count("{nb}")) == (3, 3, 1)


def test_without_a_font_the_pdf_gives_codes_and_names_the_remedy(monkeypatch, capsys):
    monkeypatch.setattr(fonts, "_installed", list)
    assert "U+4E2D" in pdf_text("中")
    assert "fonts-noto-cjk" in capsys.readouterr().err
