"""Each region's network, from names, tables and images."""

from dataclasses import replace

import nibabel
import numpy as np
import pandas as pd
import pytest

import neurosite as ns
from neurosite.io.networks import assign_networks

NO_NETWORK = "No network"


def get_networks(source=None, regions="1234", **view):
    cohort = ns.simulate(people=4, regions=4)
    views = (replace(cohort.views[0], regions=tuple(regions), **view),)
    return assign_networks(replace(cohort, views=views), source).views[0].networks


@pytest.mark.parametrize(
    ("regions", "expected"),
    [
        (
            "7Networks_LH_Vis_1 RH_Default_PFCm_2 17Networks_RH_ContB_IPL_1 Thalamus",
            ("Vis", "Default", "ContB", "Subcortex"),
        ),
        (
            "L_Default_1 2_R_SMhand L_None_3 CinguloOperc4",
            ("Default", "SMhand", NO_NETWORK, "CinguloOperc"),
        ),
        ("Visual_cortex Auditory_cortex Insula Supervisor", None),
    ],
)
def test_assign_networks_from_names(regions, expected):
    assert get_networks(regions=regions.split()) == expected
    assert get_networks(region_names=tuple(regions.split())) == expected


def test_assign_networks_to_subcortex_and_cerebellum():
    table = pd.DataFrame({"network": ["Limbic", "", "", ""]})
    names = ("Amygdala_L", "ParaHippocampal_L", "Vermis_3", "BRAIN_STEM")
    expected = ("Limbic", NO_NETWORK, "Cerebellum", "Subcortex")
    assert get_networks(table, region_names=names) == get_networks(table, names) == expected
    assert get_networks(region_names=names) is None


@pytest.mark.parametrize(
    "text",
    [
        "region,network\n4,None\n2,dmn\n1,DMN\n3,Visual\n5,DMN\n",
        "\ufeffROI;Community\r\n1;DMN\r\n2.0;DMN\r\n3;Visual\r\n",
        "index\tname\tyeo_7\n0\tBackground\t0\n1\ta\tDMN\n2\tb\tDMN\n3\tc\tVisual\n4\td\tn/a\n",
        "index,label,network\n0,1,DMN\n1,2,DMN\n2,3,Visual\n3,4,\n",
        "network\nDMN\nDMN\nVisual\nnone\n",
    ],
)
def test_assign_networks_from_table(tmp_path, text):
    (path := tmp_path / "networks.csv").write_text(text, "utf-8")
    assert get_networks(path) == ("DMN", "DMN", "Visual", NO_NETWORK)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"index": [0, 1, 2, 3], "network": "A"}, "Cannot match"),
        ({"region": [3, 4, 5, 6, 7, 8], "network": "A"}, "Cannot match"),
        ({"region": [1, 2, 3, 4], "network": "A"} | {"id": [4, 3, 2, 1]}, "different ways"),
        ({"region": [1, 2, 3, 4], "yeo7": "A", "yeo17": "B"}, "several columns"),
        ({"region": [1, 2, 3, 4], "colour": "red"}, "no column of networks"),
        ({"network": ["A", "B", "A"]}, "Cannot match"),
    ],
)
def test_assign_networks_with_ambiguous_table(columns, message):
    with pytest.raises(ns.NeurositeError, match=message):
        get_networks(pd.DataFrame(columns))


def test_assign_networks_from_image_on_other_grid(tmp_path):
    atlas = np.repeat(np.arange(1, 5, dtype=np.int16), 5).reshape(20, 1, 1)
    nibabel.save(nibabel.Nifti1Image(atlas, np.diag([2, 2, 2, 1])), tmp_path / "atlas.nii")
    labels = np.array([1] * 13 + [2] * 13 + [0] * 11 + [1] * 2, np.int16)[::-1].reshape(39, 1, 1, 1)
    flipped = nibabel.affines.from_matvec(np.diag([-1, 1, 1]), [38, 0, 0])
    nibabel.save(nibabel.Nifti1Image(labels, flipped), path := tmp_path / "yeo.nii.gz")
    (tmp_path / "yeo.tsv").write_text("index\tname\n1\tVisual\n")
    networks_of_regions = get_networks(
        path, atlas=tmp_path / "atlas.nii", region_values=(1, 2, 3, 4)
    )
    assert networks_of_regions == ("Visual", "Network 2", "Network 2", NO_NETWORK)
    with pytest.raises(ns.NeurositeError, match="give `atlas`"):
        get_networks(path)
