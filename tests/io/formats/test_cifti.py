import nibabel as nib
import numpy as np
import pytest
from nibabel.cifti2 import BrainModelAxis, Cifti2MetaData, ParcelsAxis, SeriesAxis

import neurosite as ns
from neurosite.io.formats.cifti import read_cifti

NAMES = ("Insula & <L>", 'Área "4"', "V1", "V2")
SERIES = SeriesAxis(0, 2, 9)


def build_parcels(names=NAMES):
    models = [BrainModelAxis.from_surface([index], 9, "CortexLeft") for index in range(len(names))]
    return ParcelsAxis.from_brain_models(list(zip(names, models, strict=True)))


def write_cifti(path, axes, dtype="<f4", provenance=""):
    values = np.random.default_rng(0).normal(size=tuple(map(len, axes)))
    header = nib.Nifti2Header(endianness=dtype[0])
    image = nib.Cifti2Image(values, axes, header, dtype=dtype)
    image.header.matrix.metadata = Cifti2MetaData(Provenance=provenance)
    image.to_filename(path)
    return path


@pytest.mark.parametrize("dtype", ["<f4", ">f8", "<i2"])
@pytest.mark.parametrize("parcel_axes", [(1,), (0,), (0, 1)])
def test_read_cifti_matches_nibabel(tmp_path, dtype, parcel_axes):
    axes = [build_parcels() if axis in parcel_axes else SERIES for axis in (0, 1)]
    path = write_cifti(tmp_path / "a.ptseries.nii", axes, dtype)
    array = read_cifti(path)
    np.testing.assert_allclose(array.values, nib.load(path).get_fdata(), rtol=1e-6)
    assert [array.row_labels, array.column_labels] == [
        NAMES if axis in parcel_axes else None for axis in (0, 1)
    ]


def test_read_cifti_uses_each_files_parcels(tmp_path):
    for index, names in enumerate([NAMES, NAMES[::-1], (*NAMES[:3], "V3"), NAMES]):
        provenance = f'<Parcel Name="subject {index}">'
        axes = (SERIES, build_parcels(names))
        path = write_cifti(tmp_path / "a.ptseries.nii", axes, provenance=provenance)
        assert read_cifti(path).column_labels == names


@pytest.mark.parametrize("byte_count", [0, 300, 700, -8])
def test_read_cifti_with_truncated_file(tmp_path, byte_count):
    path = write_cifti(tmp_path / "a.ptseries.nii", (SERIES, build_parcels()))
    path.write_bytes(path.read_bytes()[:byte_count])
    with pytest.raises(ns.NeurositeError, match=r"a\.ptseries\.nii: it is damaged"):
        read_cifti(path)


def test_read_cifti_with_fewer_parcels_than_columns(tmp_path):
    path = write_cifti(tmp_path / "a.ptseries.nii", (SERIES, build_parcels()))
    content = path.read_bytes().replace(b"<Parcel ", b"<Marcel ", 1)
    path.write_bytes(content.replace(b"</Parcel>", b"</Marcel>", 1))
    with pytest.raises(ns.NeurositeError, match="3 parcels"):
        read_cifti(path)


def test_read_cifti_with_dense_file(tmp_path):
    vertices = BrainModelAxis.from_surface([0, 1, 2], 9, "CortexLeft")
    with pytest.raises(ns.NeurositeError, match="has no parcels"):
        read_cifti(write_cifti(tmp_path / "a.ptseries.nii", (SERIES, vertices)))


def test_read_cifti_with_volume_image(tmp_path):
    nib.save(nib.Nifti1Image(np.zeros((9, 9, 9)), np.eye(4)), path := tmp_path / "a.pconn.nii")
    with pytest.raises(ns.NeurositeError, match="not a CIFTI file"):
        read_cifti(path)
