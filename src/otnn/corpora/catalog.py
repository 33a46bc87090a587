"""The built-in corpora: their files, URLs, credits and licenses."""

from dataclasses import dataclass
from pathlib import Path

BASE_URL = "https://raw.githubusercontent.com/"
BUNDLED_DIRECTORY = Path(__file__).parent / "bundled"
OLID_LEVELS = ("olid-a", "olid-b", "olid-c")
TEST_SUITES = ("hatecheck", "hatecheck-de", "hatecheck-es")


@dataclass(frozen=True)
class DatasetFile:
    name: str
    """The file's name in the data directory."""
    url_path: str = ""
    """Relative to `BASE_URL`; empty if the file has no download."""
    sha256: str = ""


@dataclass(frozen=True)
class Dataset:
    name: str
    files: tuple[DatasetFile, ...]
    credit: str
    license: str
    row_count: int | None = None
    """Of the publisher's files."""
    note: str = ""
    manual_instructions: str = ""
    """How to obtain a dataset that has no download."""
    is_bundled: bool = False

    @property
    def is_downloadable(self) -> bool:
        return all(file.url_path for file in self.files)

    @property
    def fetch_instructions(self) -> str:
        command = f"otnn data fetch {self.name}"
        if self.manual_instructions:
            return f"{self.manual_instructions}, then run `{command} --from PATH`."
        return f"Run `{command}`, or `{command} --from PATH` with a copy of your own."


def _create_demo_dataset(name: str) -> Dataset:
    note = "model-written and model-labelled"
    return Dataset(name, (DatasetFile(f"{name}.csv"),), "The otnn project", "MIT", note=note, is_bundled=True)


def _create_multilingual_hatecheck(language_code: str, language: str, row_count: int, sha256: str) -> Dataset:
    file_name = f"hatecheck_cases_final_{language}.csv"
    directory_url = "rewire-online/multilingual-hatecheck/a03f2caf2023a402d85064bda243e46d280408f0/MHC%20Final%20Cases"
    files = (DatasetFile(file_name, f"{directory_url}/{file_name}", sha256),)
    return Dataset(
        f"hatecheck-{language_code}", files, "Röttger et al. 2022", "CC BY 4.0", row_count, "for testing only"
    )


_OLID_CHECKSUMS = {
    "olid-training-v1.0.tsv": "907e186e75876f1a77aeff72c97c988bdcd533493926567f7206da6f82f45ae9",
    "testset-levela.tsv": "6ba3269424e3373fc8bb9fc05c884a4545c7699c8a1386bbf5b282478af238a9",
    "labels-levela.csv": "81e61a1d5eff67b048d8ae3fd8b5a6bcc7259c7e05a2ddfd1ca62d77f3e48626",
    "labels-levelb.csv": "aba4e0734de45c741020cae84f4496c29bc78efcf3f89aecd358baf2a22dda6f",
    "labels-levelc.csv": "8a25b14823b451ebd3565c3a04f2a51c70394f8a35cac2a8748fee76f2186d7c",
}
_HATEMOJI_CHECKSUMS = {
    "train.csv": "2255818a5b10153876320068451be582ed876a2eefb22a250bd2f6478d1815e5",
    "validation.csv": "721094d44fceb923a0b3897935126a654bbb1f092b1fed6a74d80e4a845c6f43",
    "test.csv": "4b067b445c6445dbd4036d7c75dde21f72928bfd31db63d1c53d66226c53be99",
}

_ALL_DATASETS = (
    Dataset(
        "ethos",
        (
            DatasetFile(
                "Ethos_Dataset_Binary.csv",
                "intelligence-csd-auth-gr/Ethos-Hate-Speech-Dataset/705258e118ce9611ebbd5ab2a4841b0066547293"
                "/ethos/ethos_data/Ethos_Dataset_Binary.csv",
                "0cd0050c2592afcb5eca5876df485ca15cda9d7d16fe32c269857260fd10d96c",
            ),
        ),
        "Mollas et al. 2022",
        "GPL-3.0",
        row_count=998,
    ),
    Dataset(
        "vidgen",
        (
            DatasetFile(
                "vidgen-v0.2.3.csv",
                "bvidgen/Dynamically-Generated-Hate-Speech-Dataset/36f9dc849626bc2f6d2e1c2861db556294a2a947"
                "/Dynamically%20Generated%20Hate%20Dataset%20v0.2.3.csv",
                "6e0aa7e598ab5b648cb1f0b48626a3e5f2e39a5abbd9fee998efa5a0b6cab4ca",
            ),
        ),
        "Vidgen et al. 2021",
        "MIT, by the author's statement",
        row_count=41_144,
    ),
    Dataset(
        "waseem",
        (DatasetFile("waseem.csv"),),
        "Waseem and Hovy 2016",
        "none stated",
        note="the publisher gives ids and labels only, so the text is from another source",
        manual_instructions=(
            "Collect the tweets listed in github.com/zeeraktalat/hatespeech in a CSV with `text` and `label`"
        ),
    ),
    Dataset(
        "olid",
        tuple(
            DatasetFile(name, f"idontflow/OLID/66fa62b22d57965986884d6b1491da2aed452f07/{name}", sha256)
            for name, sha256 in _OLID_CHECKSUMS.items()
        ),
        "Zampieri et al. 2019",
        "none stated",
        row_count=14_100,
    ),
    Dataset(
        "toxcom",
        (DatasetFile("train.csv"),),
        "Jigsaw 2018",
        "CC0; text CC BY-SA 3.0",
        row_count=159_571,
        manual_instructions="Download train.csv of Kaggle's Toxic Comment Classification Challenge (it needs a login)",
    ),
    Dataset(
        "davidson",
        (
            DatasetFile(
                "labeled_data.csv",
                "t-davidson/hate-speech-and-offensive-language/cb50f7e9eb855a99abc51423bf40df0e26d6fe30"
                "/data/labeled_data.csv",
                "fcb8bc7c68120ae4af04a5b9acd58585513ede11e1548ebf36a5c2040b6f6281",
            ),
        ),
        "Davidson et al. 2017",
        "MIT",
        row_count=24_783,
    ),
    Dataset(
        "hatecheck",
        (
            DatasetFile(
                "test_suite_cases.csv",
                "paul-rottger/hatecheck-data/d84302298ceeb34f4b0dde2d8a1f4932c2caa612/test_suite_cases.csv",
                "ecf0dc1e93fccc90b6f880e632b19e635c0f0a68b3157915a9e20b6938f121cf",
            ),
        ),
        "Röttger et al. 2021",
        "CC BY 4.0",
        row_count=3_728,
        note="for testing only",
    ),
    _create_multilingual_hatecheck(
        "de", "german", 3_645, "ecdef4611b877120d0a8feec9c0cd0dfc1efec7ead4bbd62eaf32f6cc80d2ee0"
    ),
    _create_multilingual_hatecheck(
        "es", "spanish", 3_745, "20d2388f4f3bafe744010a42f1ce7ddd5b2b09efa978fb0d8a0fc810487948aa"
    ),
    Dataset(
        "edos",
        (
            DatasetFile(
                "edos_labelled_aggregated.csv",
                "rewire-online/edos/b1f1fbcca9d42de0395432ada8fcfb5c35f68c77/data/edos_labelled_aggregated.csv",
                "607bdbb766e1803a28f0eb8fc21c14b6b9dfa20039f726ba6767438584b47f9b",
            ),
        ),
        "Kirk et al. 2023",
        "CC0",
        row_count=20_000,
    ),
    Dataset(
        "hatemoji",
        tuple(
            DatasetFile(
                name, f"HannahKirk/Hatemoji/a626f63216158748d072e581efc00267031f4404/HatemojiBuild/{name}", sha256
            )
            for name, sha256 in _HATEMOJI_CHECKSUMS.items()
        ),
        "Kirk et al. 2022",
        "CC BY 4.0",
        row_count=5_912,
    ),
    Dataset(
        "gahd",
        (
            DatasetFile(
                "gahd.csv",
                "jagol/gahd/2a4e919d5208d99a885824c63583d898d02ca1a1/gahd.csv",
                "a1ba022786b198f0d2145c0ee8cbe4d65a1d3aadb81105ac55684b79d3ed650b",
            ),
        ),
        "Goldzycher et al. 2024",
        "CC BY 4.0",
        row_count=10_996,
        note="German; some rows are translations of vidgen's",
    ),
    _create_demo_dataset("demo-forum"),
    _create_demo_dataset("demo-chat"),
)

DATASETS: dict[str, Dataset] = {dataset.name: dataset for dataset in _ALL_DATASETS}
BUILTIN_CORPORA: tuple[str, ...] = tuple(sorted((*DATASETS, *OLID_LEVELS)))


def get_dataset_name(corpus_name: str) -> str:
    """Return the name of the subdirectory of data/ that contains the corpus."""
    return "olid" if corpus_name in OLID_LEVELS else corpus_name


def list_stored_corpora(data_directory: Path) -> list[str]:
    """Return the names of the built-in and user corpora in `data_directory`."""
    names = [directory.name for directory in data_directory.glob("[!.]*") if directory.is_dir()]
    if "olid" in names:
        names += OLID_LEVELS
    return sorted(names)
