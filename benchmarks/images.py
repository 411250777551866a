"""Region signals from 4D images, against nilearn's masker on the same cores.

usage: python benchmarks/images.py ATLAS [SECOND_ATLAS]
"""

import sys
import tempfile
import time
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from measure import run_neurosite
from nilearn.maskers import NiftiLabelsMasker
from scipy.ndimage import binary_dilation

SUBJECT_COUNT, VOLUME_COUNT = 12, 200
MOTION = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]
TERMS = ("", "_derivative1", "_power2", "_derivative1_power2")
CONFOUNDS = [name + term for name in MOTION for term in TERMS] + ["csf", "white_matter", "cosine00"]


def write_subject(directory, subject, atlas):
    """Write an image of noise inside the head, and its confounds, with fMRIPrep's names."""
    rng, image = np.random.default_rng(subject), nib.load(atlas)
    head = binary_dilation(np.asarray(image.dataobj).squeeze() > 0, iterations=2)
    voxels = np.zeros((*head.shape, VOLUME_COUNT), np.float32)
    voxels[head] = rng.normal(size=(head.sum(), VOLUME_COUNT))
    stem = directory / f"sub-{subject}_task-rest"
    confounds = pd.DataFrame(rng.normal(size=(VOLUME_COUNT, len(CONFOUNDS))), columns=CONFOUNDS)
    confounds.to_csv(f"{stem}_desc-confounds_timeseries.tsv", sep="\t", index=False)
    Path(f"{stem}_desc-confounds_timeseries.json").write_text("{}")
    path = f"{stem}_space-MNI152NLin6Asym_desc-preproc_bold.nii.gz"
    nib.save(nib.Nifti1Image(voxels, image.affine), path)
    return path


def main(atlas, atlas_2=None):
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        files = Parallel(-1)(
            delayed(write_subject)(directory, n, atlas) for n in range(SUBJECT_COUNT)
        )
        rows = "".join(f"sub-{n},{n % 2}\n" for n in range(SUBJECT_COUNT))
        (directory / "participants.csv").write_text(f"participant_id,label\n{rows}")
        start, masker = time.perf_counter(), NiftiLabelsMasker(atlas, standardize=None)
        Parallel(-1)(delayed(masker.fit_transform)(file) for file in files)
        print(f"nilearn's masker: {(reference := time.perf_counter() - start):.1f} s")

        def check(*options, memory=False):
            return run_neurosite(
                "check", directory, "--atlas", atlas, "--no-cache", *options, memory=memory
            )

        baseline = check("--denoise", "none")
        print(f"check: {baseline}, {reference / baseline.seconds:.1f} times as fast")
        print(f"with denoising: {check()}")
        if atlas_2:
            print(f"with two atlases: {check(directory, '--atlas', atlas_2, '--denoise', 'none')}")
        print(f"memory: {check('--denoise', 'none', memory=True).gigabytes:.2f} GB")


if __name__ == "__main__":
    main(*sys.argv[1:])
