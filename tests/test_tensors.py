"""The reader of `torch.save`'s files, against torch."""

import contextlib
import io
import zipfile

import numpy as np
import pytest

from mimic_jax.teachers.sb3.tensors import read_tensors

torch = pytest.importorskip("torch")
both_formats = pytest.mark.parametrize("zipped", [True, False])


def saved(tensors, zipped=True):
    torch.save(tensors, stream := io.BytesIO(), _use_new_zipfile_serialization=zipped)
    return stream.getvalue()


def with_members(content, change, compression=zipfile.ZIP_DEFLATED):
    source = zipfile.ZipFile(io.BytesIO(content))
    with zipfile.ZipFile(stream := io.BytesIO(), "w", compression) as changed:
        for name in source.namelist():
            changed.writestr(name, change(name.partition("/")[2], source.read(name)))
    return stream.getvalue()


@both_formats
def test_every_type_and_layout_reads_as_in_torch(zipped):
    grid = torch.arange(24.0).reshape(4, 6) / 7
    kinds = ("half", "bfloat16", "double", "bool", "uint8", "int8", "short", "int", "long")
    tensors = torch.nn.BatchNorm1d(3).state_dict()
    tensors |= {kind: grid.to(getattr(torch, kind)) for kind in kinds}
    tensors |= {"größe": grid, "turned": grid.T, "part": grid[1:, ::2], "one": grid[2, 3]}
    tensors |= {"wide": grid[0].expand(3, 6), "none": grid[:0], "own": torch.nn.Parameter(grid)}
    read = read_tensors(saved(tensors, zipped))
    assert list(read) == list(tensors)
    for name, tensor in tensors.items():
        np.testing.assert_array_equal(read[name], tensor.detach().float().numpy(), strict=True)


def test_a_file_from_a_big_endian_machine():
    swapped = {"byteorder": b"big", "data/0": np.array([1.5, -2], ">f4").tobytes()}
    content = with_members(saved({"w": torch.zeros(2)}), swapped.get)
    assert read_tensors(content)["w"].tolist() == [1.5, -2]


def test_a_tensor_may_not_reach_past_its_numbers():
    short = with_members(saved({"w": torch.zeros(2, 3)}), {"data/0": bytes(20)}.get)
    with pytest.raises(ValueError, match="reaches past"):
        read_tensors(short)


def test_what_could_be_misread_or_unpack_without_limit_is_refused():
    with pytest.raises(ValueError, match="negated"):
        read_tensors(saved({"w": torch.ones(2)._neg_view()}))
    with pytest.raises(ValueError, match="neither stored nor deflated"):
        read_tensors(with_members(saved({"w": torch.ones(2)}), {}.get, zipfile.ZIP_BZIP2))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@both_formats
def test_damage_never_gives_numbers_from_outside_the_file(zipped):
    rng, whole, read = np.random.default_rng(0), saved({"w": torch.ones(5, 4)[1:]}, zipped), []

    def damaged(name, content):
        at = rng.integers(len(content) - 80 * (not zipped))
        return content[:at] + rng.bytes(1) + content[at + 1 :] if name == "data.pkl" else content

    for _ in range(1000):
        content = with_members(whole, damaged) if zipped else damaged("data.pkl", whole)
        with contextlib.suppress(Exception):
            read += read_tensors(content).values()
    assert 10 < len(read) < 900
    assert all((array == 1).all() for array in read)
