import os
import subprocess
import sys
import traceback
from pathlib import Path

import pytest

from taskhand._core.settings import Settings, load_settings
from taskhand.errors import ConfigError


def write_toml(text, folder="config"):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "taskhand.toml").write_text(text)


def test_each_source_beats_the_ones_below_it():
    assert load_settings().concurrency == 1000
    write_toml("concurrency = 4")
    assert load_settings().concurrency == 4
    Path(".env").write_text("TASKHAND_CONCURRENCY=3")
    assert load_settings(concurrency=None).concurrency == 3
    os.environ["TASKHAND_CONCURRENCY"] = "2"
    assert load_settings().concurrency == 2
    assert load_settings(concurrency=1).concurrency == 1


def test_dotenv_can_name_the_config_folder_and_reaches_the_environment():
    write_toml('model = "tiny"', "other")
    os.environ["OPENAI_BASE_URL"] = "already"
    Path(".env").write_text("TASKHAND_CONFIG=other\nOPENAI_API_KEY=k\nOPENAI_BASE_URL=ignored")
    assert load_settings().model == "tiny"
    assert (os.environ["OPENAI_API_KEY"], os.environ["OPENAI_BASE_URL"]) == ("k", "already")


def test_empty_means_unset_except_that_an_empty_safe_folder_denies_all():
    Path(".env").write_text("TASKHAND_SAFE_DIR=files\nTASKHAND_MODEL=tiny")
    os.environ.update(
        TASKHAND_SAFE_DIR="", TASKHAND_MODEL="", TASKHAND_ADMIN_KEY=" ", TASKHAND_CONCURRENCY=""
    )
    assert load_settings() == Settings(safe_dir=None, model="tiny")


def test_a_child_process_gets_the_same_settings_in_any_folder(tmp_path, monkeypatch):
    os.environ["TASKHAND_CORS_ORIGINS"] = "https://a.example, https://b.example,"
    settings = load_settings(config=tmp_path, data_dir="data", safe_dir="", traces=True, log_level="debug")
    assert settings.cors_origins == ("https://a.example", "https://b.example")
    os.environ.update(settings.environment())
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert load_settings() == settings.model_copy(update={"data_dir": tmp_path / "data"})


@pytest.mark.parametrize(
    "name", ["CONCURRENCY", "DATABASE_URL", "REDIS_URL", "ADMIN_KEY", "FLOWER_AUTH", "WEBHOOK_SECRET", "URL"]
)
def test_a_bad_setting_is_named_and_its_value_is_not_shown(name):
    os.environ[f"TASKHAND_{name}"] = "top secret"
    with pytest.raises(ConfigError, match=rf"^TASKHAND_{name} (should|must) .*\Z") as caught:
        load_settings()
    assert "top secret" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config/taskhand.toml", b"\nlease_seconds = 0", "config/taskhand.toml:2: lease_seconds should be"),
        ("config/taskhand.toml", b"\n\nmodel = tiny", "config/taskhand.toml:3: not valid TOML.*quotes"),
        ("config/taskhand.toml", b"traces =\xc2\xa0true", "config/taskhand.toml:1: .*non-breaking space"),
        ("config/taskhand.toml", b"```toml\ntraces = true\n```", "config/taskhand.toml:1: .*code fence"),
        (".env", b"A=1\n\nB: 2\n", ".env:3: expected NAME=value"),
        (".env", b'A=1\nB="open\n', ".env:2: expected NAME=value"),
        (".env", b"A=1\nB=caf\xe9\n", ".env:2: .*save the file as UTF-8"),
    ],
)
def test_a_broken_file_gives_its_line(file, content, message):
    Path("config").mkdir()
    Path(file).write_bytes(content)
    with pytest.raises(ConfigError, match=f"^{message}"):
        load_settings()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_saved_on_windows_read_the_same(encoding):
    Path("config").mkdir()
    Path("config/taskhand.toml").write_bytes("\tconcurrency\t= 7 \r\n".encode(encoding))
    Path(".env").write_bytes(" TASKHAND_MODEL = modèle \r\nexport TASKHAND_TRACES='yes'\r\n".encode(encoding))
    assert load_settings() == Settings(concurrency=7, model="modèle", traces=True)


def test_accents_in_dotenv_survive_an_ascii_locale():
    Path(".env").write_bytes("NOTE=café\nTASKHAND_MODEL=modèle\nTASKHAND_SAFE_DIR=sûr\n".encode())
    program = (
        "import os; from taskhand._core.settings import load_settings; settings = load_settings();"
        "settings.safe_dir.mkdir(); os.environ.update(settings.environment());"
        "print(ascii([load_settings().model, os.environb[b'NOTE']]))"
    )
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    printed = subprocess.check_output([sys.executable, "-c", program], env=env, text=True)
    assert printed.strip() == ascii(["modèle", "café".encode()])
    assert Path("sûr").is_dir()


def test_a_virtual_environment_named_dotenv_is_left_alone():
    Path(".env").mkdir()
    assert load_settings() == Settings()
