"""Each mistake gets one line that names it, and the right exit code."""

import pytest

from tests.support.tiny_models import write_model


@pytest.mark.parametrize(
    ("command", "code", "phrase"),
    [
        ("run missing", 2, "missing does not exist"),
        ("run empty", 1, "no files in empty"),
        ("submit music", 1, "Nothing to read in music"),
        ("run folder --labels sport", 2, "at least two labels"),
        ("run folder --labels a;b;c", 2, "commas"),
        ("run folder --labels sport,law,Sport", 2, "'Sport' is a duplicate"),
        ("run folder --sentences 0", 2, "from 1 to 20"),
        ("run folder --sentences many", 2, "--sentences"),
        ("run folder --labels a,b --labels-file folder/0000.txt", 2, "not both"),
        ("run folder --labels-file folder/0000.txt", 2, "at least two labels"),
        ("run folder --labels-file gone.toml", 2, "No such file"),
        ("run folder --multi-label", 2, "need --labels"),
        ("run folder --labels a,b --min-confidence 80", 2, "0.8 or 80%"),
        ("run folder --max-input-tokens 0", 2, "16 or more"),
        ("run folder --language kr", 2, "such as Korean"),
        ("run folder --include *.pdf", 1, "leave no document"),
        ("run folder --ocr-language $HOME", 2, "kor+eng"),
        ("plan --params 70", 2, "such as 70B"),
        ("plan --params 70B --precision int3", 2, "bf16"),
        ("plan --params 70B --model granite-1b", 2, "or --params"),
        ("plan --gpu h300", 2, "h200"),
        ("plan --model cut.gguf", 1, "Cannot load"),
        ("bench --streams 0", 2, "from 1 to 128"),
        ("bench --plot out.png", 2, ".svg"),
        ("stats --price-per-kwh 1,234", 1, "--price-per-kwh"),
        ("stats --since yesterday", 2, "--since takes"),
        ("try music", 1, "Nothing to read"),
        ("eval folder", 2, "a subfolder of documents for each label"),
        ("results last --state done", 2, "succeeded"),
        ("run folder --summarise", 2, "--summarize"),
        ("run folder --model granite1b", 2, "Did you mean granite-1b?"),
        ("run folder --model gone.gguf", 1, "gone.gguf does not exist"),
        ("run folder --model folder/0000.txt", 1, "is not a GGUF file"),
        ("run folder --model cut.gguf", 1, "Cannot load"),
        ("run folder --model base.gguf", 1, "has no chat template"),
        ("run folder --cores 9999", 2, "may use only"),
        ("run folder --output nowhere/out.csv", 2, "--output"),
        ("run folder --output folder/0000.txt", 2, "one of the documents"),
        ("worker --model nonesuch", 2, "Unknown model"),
        ("worker --window tonight", 2, "22:00-06:00"),
        ("submit folder --at 25:00", 2, "not a time of day"),
        ("submit folder --modified-since 01/02/2026", 2, "--modified-since takes"),
        ("workers --check", 1, "No worker"),
        ("cancel 7", 1, "no job '7'"),
        ("forget folder", 1, "No job has any text"),
        ("status 99", 1, "no job '99'"),
        ("wait first", 1, "no job 'first'"),
        ("results 99999999999999999999", 1, "no job"),
        ("results last --format xml", 2, "--format"),
        ("stats last", 1, "no jobs yet"),
        ("doctor --sysroot folder", 1, "not a system root"),
    ],
)
def test_a_bad_command_is_refused_and_queues_nothing(site, tiny, command, code, phrase):
    site.folder(1)
    site.folder({"song.mp3": b"\xff\xd8"}, "music")
    (site.root / "empty").mkdir()
    (site.root / "cut.gguf").write_bytes(tiny["qwen3moe"].read_bytes()[:-5000])
    write_model(site.root / "base.gguf", "qwen3moe", template="")
    assert phrase in site.refusal(*command.split(), code=code)
    assert site.count("jobs") == 0


@pytest.mark.parametrize(
    ("config", "phrase"),
    [
        ("slots = 0", "slots in"),
        ('meter = "smart plug"', "one of auto"),
        ('redfish_url = "me:hunter2@bmc"', "must look like https://"),
        ("slotts = 4", "no such setting"),
        ("model = granite", "not valid TOML"),
        ('database_url = "mysql://me:hunter2@db/x"', "must look like postgresql://"),
        ('broker_url = "amqp://me:hunter2@mq"', "must begin with redis://"),
        ('broker_url = "redis://:hunter2"', "must look like redis://"),
        ('broker_url = "redis://:hunter2@mq/nightmill"', "must look like redis://"),
    ],
)
def test_a_bad_setting_is_named_without_its_value(site, config, phrase):
    site.folder({"config.toml": config}, "home")
    del site.settings["meter"]
    line = site.refusal("status", code=1)
    assert phrase in line and "hunter2" not in line


def test_flags_beat_variables_and_variables_beat_the_config_file(site, tiny):
    site.folder({"config.toml": f'\ufeffmodel = "{tiny["gpt-oss"]}"\r\n'}, "home")
    site.submit(site.folder(1), "--model", tiny["granitehybrid"])
    site.submit(site.folder(1))
    del site.settings["model"]
    site.submit(site.folder(1))
    expected = [str(tiny[family]) for family in ("granitehybrid", "qwen3moe", "gpt-oss")]
    assert [job["model"] for job in site.json("status")] == expected


@pytest.mark.parametrize("command", ["forget", "submit"])
def test_an_empty_path_is_not_the_working_directory(site, command):
    site.submit(site.folder(1))
    assert "empty" in site.refusal(command, "", code=2)
    assert (site.count("jobs"), site.count("texts")) == (1, 1)
