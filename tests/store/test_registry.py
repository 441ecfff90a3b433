import json
import shutil

import pytest

from trafficlib.config import load_settings
from trafficlib.errors import InputError
from trafficlib.store.registry import Registry
from trafficlib.task import Trained


@pytest.fixture(scope="module")
def first_home(tmp_path_factory):
    """Five versions, of which 1, 2 and 3 became the champion in turn."""
    registry = Registry(load_settings(tmp_path_factory.mktemp("a home?")), "flow")
    for number in range(1, 6):
        with registry.new_folder() as folder:
            (folder / "weights").write_text(str(number))
            trained = Trained(served="m", candidates={"m": number / 2}, metric="MAE")
            registry.register(folder, trained, "fingerprint")
    for number in 1, 2, 3:
        registry.promote(number, "better")
    return registry.settings.home


@pytest.fixture
def registry(first_home, tmp_path):
    """Every test here runs on a home that has moved."""
    return Registry(load_settings(shutil.copytree(first_home, tmp_path / "moved")), "flow")


def champion_weights(registry):
    folder = registry.require_champion().folder
    assert folder.is_relative_to(registry.settings.home)
    return (folder / "weights").read_text()


def test_rollback_retraces_the_promotions(registry, cli):
    home = "--home", registry.settings.home
    cli("models", "promote", "flow", 5, *home)
    for expected in "321":
        cli("models", "rollback", "flow", *home)
        assert champion_weights(registry) == expected
    assert "no earlier champion" in cli("models", "rollback", "flow", *home, code=2).err
    assert "no version 9" in cli("models", "promote", "flow", 9, *home, code=2).err
    assert "rolled back to version 3" in cli("models", "list", *home).out


def test_mlflow_itself_sees_the_champion_and_its_metrics(registry):
    from mlflow import MlflowClient

    uri = f"sqlite:///{registry.settings.home}/registry.db"
    client = MlflowClient(uri, uri)
    champion = client.get_model_version_by_alias("trafficlib-flow", "champion")
    assert int(champion.version) == 3
    assert client.get_run(champion.run_id).data.metrics == {"validation_error/m": 1.5}


def test_pruning_spares_the_champion_and_the_one_before(registry):
    assert registry.prune(keep=1) == [1, 4]
    assert len(list(registry.folder.glob("*/weights"))) == 3
    assert registry.rollback() == 2


@pytest.mark.parametrize(
    ("step", "champion"),
    [
        ("mlflow.MlflowClient.set_model_version_tag", "3"),
        ("mlflow.MlflowClient.set_registered_model_alias", "3"),
        ("trafficlib.store.registry.write_whole", "5"),
    ],
)
def test_a_promotion_cut_short_leaves_one_champion(step, champion, registry):
    with pytest.MonkeyPatch.context() as dying:
        dying.setattr(step, lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            registry.promote(5, "better")
    assert champion_weights(registry) == champion
    assert [str(entry.number) for entry in registry.entries() if entry.champion] == [champion]
    assert registry.rollback() == {"3": 2, "5": 3}[champion]


def test_a_newer_model_is_refused(registry):
    (registry.require_champion().folder / "version.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        registry.champion()
