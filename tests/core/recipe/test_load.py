import pytest

from herder.core.errors import UserError
from herder.core.recipe.load import load_recipe, preset_names


@pytest.fixture
def write(tmp_path):
    def write(text, name="r.yaml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return write


def test_numbers_are_read_as_people_write_them(write):
    text = "pretrain:\n  optimizer: {peak_rate: 1e-5}\n  initial: {tokens: 2B}\n  annealing: {tokens: 1.5e6}"
    pretrain = load_recipe(write(text), ["pretrain.long_context.tokens=2.87T"]).pretrain
    assert pretrain.optimizer.peak_rate == 0.00001
    assert (pretrain.initial.tokens, pretrain.annealing.tokens) == (2_000_000_000, 1_500_000)
    assert pretrain.long_context.tokens == 2_870_000_000_000


def test_no_is_norwegian(write):
    assert load_recipe(write("corpus: {language: {keep: [no, EN]}}")).corpus.language.keep == ("en", "no")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\n\nposttrain:\n  dpo:\n    betta: 0.1", r'line 5: "posttrain.dpo.betta".*"posttrain.dpo.beta"'),
        ("posttrain:\n  beta: 0.1", r'line 2: .*"posttrain.dpo.beta"'),
        ("Corpus: {}", r'line 1: .*"corpus"'),
        ("extend: quickstart", r'line 1: .*"extends"'),
        ("pretrain:\n  initial:\n    ramp:\n      - lenght: 5", r'line 4: .*"pretrain.initial.ramp.0.length"\?$'),
        ("posttrain:\n  rounds: six", r"line 2: posttrain.rounds: .*integer.*'six'"),
        ("posttrain:\n  rounds: true", r"line 2: posttrain.rounds: should be a number"),
        ("mix:\n  weights:\n    maths: 1", r"line 3: mix.weights.maths: .*'math'"),
        ("pretrain:\n  model: {width: 100, heads: 8}", r"line 2: pretrain.model: width \(100\)"),
        ("seed: 1\nseed: 2", r"line 2: .*duplicate key"),
        ("corpus:\n\tinputs: [a]", r"line 2: .*not tabs"),
        ("seed: 0\nextends: nowhere", r'line 2: "nowhere" is neither'),
        ("extends: r.yaml", r"extends itself"),
        ("- a", r"should hold settings"),
        (b"seed: \xff", r"UTF-8"),
        ("a: " + "[" * 10_000, r"nested more than"),
        ("a: &a [*a]", r"alias"),
        ("a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)), r"values"),
        ("corpus:\n\xa0\xa0limit: 1", r"line 2: .*no-break space"),
        ('corpus: {inputs: "C:\\Users"}', r"line 1: .*a path with /"),
        ("corpus: {inputs: [*.gz]}", r"line 1: .*in quotation marks"),
        ("posttrain.rounds: 3", r"line 1: .*indented under"),
        ("seed: !!bool x", r"not valid YAML"),
        ("extends: ~nobody-at-all", r"line 1: .*is neither"),
    ],
    ids=range(24),
)
def test_a_mistake_is_named_with_its_line(write, text, message):
    with pytest.raises(UserError, match=rf"r\.yaml.*{message}"):
        load_recipe(write(text))


def test_a_mistake_is_blamed_on_the_layer_that_made_it(write):
    write("posttrain:\n  round: 1", "parent.yaml")
    with pytest.raises(UserError, match=r"parent\.yaml, line 2"):
        load_recipe(write("extends: parent.yaml\nposttrain: {rounds: 2}"))
    with pytest.raises(UserError, match=r'--set posttrain.round=1: .*"posttrain.rounds"'):
        load_recipe("quickstart", ["posttrain.round=1"])


def test_each_path_is_relative_to_the_file_that_names_it(write, tmp_path, monkeypatch):
    write("corpus: {inputs: [crawl, 's3://bucket/x']}\nposttrain: {rule: 'rules.py:ok', model: a/b}", "up/base.yaml")
    monkeypatch.chdir(tmp_path / "up")
    recipe = load_recipe(write("extends: up/base.yaml\nposttrain: {dialogs: d.jsonl}"), ["posttrain.prompts=p.csv"])
    assert recipe.corpus.inputs == (str(tmp_path / "up" / "crawl"), "s3://bucket/x")
    assert recipe.posttrain.rule == f"{tmp_path / 'up' / 'rules.py'}:ok"
    assert recipe.posttrain.dialogs == (str(tmp_path / "d.jsonl"),)
    assert recipe.posttrain.prompts == (str(tmp_path / "up" / "p.csv"),)
    assert recipe.posttrain.model == "a/b"


def test_sections_merge_and_weights_are_replaced(write):
    recipe = load_recipe(write("extends: llama3-8b\nmix: {weights: {code: 1}}\nposttrain: null"), ["seed=3"])
    assert (recipe.pretrain.model.layers, recipe.pretrain.optimizer.warmup_steps) == (32, 8000)
    assert (recipe.mix.weights, recipe.posttrain, recipe.seed) == ({"code": 1}, None, 3)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_recipe_saved_on_windows_reads_the_same(write, encoding):
    text = "# é\nposttrain:\n  rounds: 3\n"
    assert load_recipe(write(text.replace("\n", "\r\n").encode(encoding))) == load_recipe(write(text))


def test_tabs_dates_thousands_and_commented_out_lists_are_read_as_meant(write, tmp_path):
    text = "corpus:\t# pages\n\t\n  inputs:\t2024-03-15\t\n  limit: 2,000,000\n  filters:\n    # - own.py:f\n"
    corpus = load_recipe(write(text)).corpus
    assert (corpus.inputs, corpus.limit, corpus.filters) == ((str(tmp_path / "2024-03-15"),), 2_000_000, ())


def test_parsing_stops_at_the_limit_on_values(write, monkeypatch):
    monkeypatch.setattr("herder.core.recipe.source.MAX_VALUES", 100)
    with pytest.raises(UserError, match="holds more than"):
        load_recipe(write("seed:\n" + "- 1\n" * 200 + "\tnever reached: ["))


def test_of_several_recipes_that_are_extended_the_later_wins(write):
    write("seed: 1\nposttrain: {rounds: 4}", "a.yaml")
    write("seed: 2", "b.yaml")
    recipe = load_recipe(write("extends: [a.yaml, b.yaml]"))
    assert (recipe.seed, recipe.posttrain.rounds) == (2, 4)
    with pytest.raises(UserError, match="more than 64 recipes"):
        load_recipe(write(f"extends: [{'b.yaml, ' * 64}]"))


def test_only_null_turns_a_step_off(write):
    corpus = load_recipe(write("corpus:\n  dedup:\n    # url: false\n  quality: null")).corpus
    assert corpus.dedup.url and corpus.quality is None


def test_keys_leave_out_the_names_of_files():
    one, other = (load_recipe(None, [f"corpus.language.model=/{name}"]).corpus for name in "ab")
    assert one != other and one.keyed() == other.keyed()


def test_the_presets():
    assert preset_names() == [
        "llama3-405b",
        "llama3-405b-cluster",
        "llama3-70b",
        "llama3-8b",
        "quickstart",
        "smollm2-135m",
    ]
    assert not load_recipe("quickstart").needs()
