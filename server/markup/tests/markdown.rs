//! Answers as the stream carries them, and the Markdown that each must give.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use solweb_markup::{LiveMarkdown, replace_sandbox_links, to_markdown};

/// Converts `source` whole and a letter at a time. Returns the result, and what was given live.
#[track_caller]
fn convert(source: &str, references: &[Value]) -> (String, String) {
    let whole = to_markdown(source, references, true);
    let mut live = LiveMarkdown::new(true);
    let given: String = source.chars().map(|it| live.push(&it.to_string()).to_owned()).collect();
    assert!(whole.starts_with(&given), "{given:?} does not start {whole:?}, from {source:?}");
    (whole, given)
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    for (source, expected) in cases {
        assert_eq!(convert(source, &[]).0, *expected, "from {source:?}");
    }
}

fn marker(fields: &[&str]) -> String {
    format!("\u{e200}{}\u{e201}", fields.join("\u{e202}"))
}

#[test]
fn a_code_block_becomes_a_fence_with_its_code_unchanged() {
    check(&[
        (
            "<CodeBlock language=\"json\" editable>\n{\"n\": 1}\n</CodeBlock>",
            "```json\n{\"n\": 1}\n```",
        ),
        (
            "Run:\n<CodeBlock language=\"sh\">make</CodeBlock> and wait.",
            "Run:\n\n```sh\nmake\n```\n\nand wait.",
        ),
        ("<CodeBlock>\n    if x:\n        y\n</CodeBlock>", "```\n    if x:\n        y\n```"),
        (
            "<CodeBlock language=\"vue\">\n{#if a}<text>{b}</text>{/if}\n```\n</CodeBlock>",
            "````vue\n{#if a}<text>{b}</text>{/if}\n```\n````",
        ),
        (
            "<CodeBlock language=\"json\">\n{\"old\": \"a</CodeBlock>b\"}\n</CodeBlock>",
            "```json\n{\"old\": \"a</CodeBlock>b\"}\n```",
        ),
        ("<CodeBlock language=\"json\">\n```json\n{}\n```\n</CodeBlock>", "```json\n{}\n```"),
        ("<CodeBlock language=\"json\">\n<escape>{}</escape>\n</CodeBlock>", "```json\n{}\n```"),
        ("<CodeBlock language=\"c\">\nint a;\n```\nDone.", "```c\nint a;\n```\n\nDone."),
        ("<CodeBlock language=\"c\">\nint a;", "```c\nint a;\n```"),
        ("<CodeBlock language=\"c\" code={`a;\\nb;`}/>", "```c\na;\nb;\n```"),
        (
            "<box>\n  <CodeBlock language=\"py\">\n    if x:\n        y\n  </CodeBlock>\n</box>",
            "```py\nif x:\n    y\n```",
        ),
        (
            "1. Build:\n   <CodeBlock language=\"sh\">\n   make\n   </CodeBlock>\n2. Run.",
            "1. Build:\n   ```sh\n   make\n   ```\n2. Run.",
        ),
    ]);
}

#[test]
fn a_template_gives_the_code_that_the_model_meant() {
    for (template, code) in [
        (r#"{"text": "a\\nb"}"#, r#"{"text": "a\nb"}"#),
        (r#"{"text": "a\nb \"c\""}"#, r#"{"text": "a\nb \"c\""}"#),
        (r"echo \`date\` ${HOME} \${PWD} \d", r"echo `date` ${HOME} ${PWD} \d"),
    ] {
        let source =
            format!("<CodeBlock language=\"x\" wrap={{true}}>{{`{template}`}}</CodeBlock>");
        check(&[(&source, &format!("```x\n{code}\n```"))]);
    }
}

#[test]
fn layout_gives_its_words_without_tags_or_indentation() {
    check(&[
        ("<box gap={2}>\n<text size=\"lg\">Hi</text>\n</box>\n", "Hi"),
        ("<box hint=\"1 > 0\" on={() => a > b}>Sure</box>", "Sure"),
        (
            "Pick:\n<box>\n    <row>\n        <icon name=\"star\"/>\n        <title>Basic</title>\n        \
             <badge>New</badge>\n    </row>\n    <divider/>\n    - one\n      - two\n</box>\nDone.",
            "Pick:\n\nBasic New\n\n---\n\n- one\n  - two\n\nDone.",
        ),
        (
            "<box>\n  Like so:\n  ```html\n  <box>\n    {a}\n  </box>\n  ```\n</box>",
            "Like so:\n\n```html\n<box>\n  {a}\n</box>\n```",
        ),
        (
            "<list marker=\"number\">\n  <list-item>Stop</list-item>\n  <list-item>Go</list-item>\n</list>",
            "1. Stop\n2. Go",
        ),
        (
            "<table>\n<table-row><table-cell>a</table-cell><table-cell/></table-row>\n\
             <table-row><table-cell>b|c</table-cell><table-cell>d</table-cell></table-row>\n</table>",
            "| a |  |\n| --- | --- |\n| b\\|c | d |",
        ),
        (
            r"<text>A `<row>`, a Vec<u8>, <b>bold</b>, {1} and \(\frac{1}{2}\)</text>",
            r"A `<row>`, a Vec<u8>, <b>bold</b>, {1} and \(\frac{1}{2}\)",
        ),
        ("<box gap={1}>\n<text>Cut short", "Cut short"),
        ("<escape>{\"a\": \"<box>\"}</escape>", "{\"a\": \"<box>\"}"),
        ("<escape>```json\n{}\n```</escape>", "```json\n{}\n```"),
    ]);
}

#[test]
fn an_unknown_component_gives_its_text() {
    check(&[
        ("<Callout tone=\"warn\" title=\"Careful\">It is hot.</Callout>", "Careful\n\nIt is hot."),
        (
            "<carousel gap={2}>\n  <slide>One</slide>\n  <slide>Two</slide>\n</carousel>",
            "One\n\nTwo",
        ),
        ("<box><Chart data={[{day: \"Mon\", n: 2.5}]} height={90}/></box>", "- day: Mon; n: 2.5"),
    ]);
}

#[test]
fn drafts_and_inline_components_become_prose() {
    check(&[
        (
            "<WritingBlock id=\"7\" variant=\"chat\">See you at {noon}</WritingBlock>",
            "See you at {noon}",
        ),
        (":::writing{variant=\"document\" id=\"1\"}\nDear Ada\n:::\n\nSent.", "Dear Ada\n\nSent."),
        (
            ":::writing{id=\"2\" subject=\"Late {again}\"}\nSorry.\n:::",
            "Subject: Late {again}\n\nSorry.",
        ),
        ("Try <Entity category=\"city\" value=\"Oslo\"/>.<Cite refs={[\"x\"]}/>", "Try Oslo."),
        (
            "In <Link url=\"https://a.example/(b)\" title=\"a [1]\"/>.",
            "In [a 1](https://a.example/%28b%29).",
        ),
    ]);
}

#[test]
fn loops_and_conditions_are_run_on_the_answers_data() {
    check(&[
        (
            "{@body const steps = [{do: 'Mix'}, {do: \"Bake\"},]; const n = steps.length}\n<list>\n\
             {#each steps as step, i}\n  <list-item>{step.do} ({i + 1} of {n})</list-item>\n{/each}\n</list>",
            "- Mix (1 of 2)\n- Bake (2 of 2)",
        ),
        (
            "<box>{#each [[\"a\", 1], [\"b\", 2]] as [name, n] (name)}\
             <text>{name}{#if n > 1} twice{:else} once{/if}</text>{/each}</box>",
            "a once\n\nb twice",
        ),
        (
            "{@body const who = {name: \"Ada\"}}\nHello, {who.name} and {others}.",
            "Hello, Ada and {others}.",
        ),
    ]);
}

#[test]
fn what_cannot_be_run_is_still_shown() {
    for (source, words) in [
        (
            "{@body const [tab, setTab] = DIL.useState(\"a\")}\n\
             {#if tab === \"a\"}<text>First</text>{:else}<text>Second</text>{/if}",
            ["First", "Second"],
        ),
        (
            "{@body const all = [{t: \"Tea\"}, {t: \"Jam\"}]}\n\
             {#each all.filter(x => x.t) as x}<text>{x.t}</text>{/each}",
            ["Tea", "Jam"],
        ),
        ("{#each [\"Tea\", \"Jam\"] as x}<text>{x.toUpperCase()}</text>{/each}", ["Tea", "Jam"]),
        (
            "{@body const a = [\"Hot tea\", \"Jam\"].sort()}\n{#each a as x}{x}{/each}",
            ["Hot tea", "Jam"],
        ),
    ] {
        let (markdown, _) = convert(source, &[]);
        assert!(words.iter().all(|word| markdown.contains(word)), "{markdown}");
    }
}

#[test]
fn code_and_the_markup_that_an_answer_talks_about_stay() {
    for source in [
        "Use `<text>` or ``a ` <box>``, when a < b and {c}: see <boxes>.\n",
        "````svelte\n```\n{#if a}<text>b</text>{/if}\n:::writing\n````",
        "1. ```xml\n   <box>\n   ```\n:::note\nan icon \u{e200} \u{e201}\n:::",
        "```\nicons = '\u{e203}\u{e204}'\n```",
        "<analysis>\nFine.\n</analysis>\n<summary>\n<title>Ok</title>\n</summary>",
        "<title>Fix the parser</title>",
        "<svg>\n  <text x=\"1\">A</text>\n</svg>",
        "<details><summary>More</summary>Less</details>",
        "Wrap it in <Suspense fallback={null}> and add <Link to=\"/a\">A</Link>.",
        "<Button onClick={save}>Save</Button>\n\n<Spinner size={2}/>",
        "<text> is an SVG element, a <CodeBlock> is not, and {#each a as b} is Svelte.",
        "{\"svg\": \"<text>a</text>\", \"key\": \"<escape>\"}",
    ] {
        check(&[(source, source)]);
    }
    let tags = "<box>\n<text>Hi</text>\n</box>";
    assert_eq!(to_markdown(tags, &[], false), tags);
}

#[test]
fn markers_become_links_names_and_formulas() {
    let formula = marker(&["genui", r#"{"math_block_widget_v9":{"content":"\\sqrt{x}"}}"#]);
    check(&[
        (&format!("{} is north.", marker(&["entity", r#"["city","Oslo"]"#])), "Oslo is north."),
        (&format!("\u{e203}Yes.\u{e204}{}\u{e206} Go.", marker(&["cite", "turn9"])), "Yes. Go."),
        (&marker(&["url", "Docs", "https://a.example/d"]), "[Docs](https://a.example/d)"),
        (&format!("So {formula}."), r"So \(\sqrt{x}\)."),
    ]);
    let references = [json!({"matched_text": formula, "alt": r"\[\sqrt x\]"})];
    assert_eq!(convert(&formula, &references).0, r"\[\sqrt x\]");
}

#[test]
fn citations_become_links_that_cannot_break_json() {
    let cite = marker(&["cite", "turn0search1"]);
    let source = json!({"attribution": "A \"B\" [c]", "url": "https://a.example/x_(y)"});
    let references = [json!({"matched_text": cite, "items": [source]})];
    let link = "([A B c](https://a.example/x_%28y%29))";
    for form in
        [&cite, ":chatgpt-content-reference{index=\"0\"}", "<Cite refs={[\"turn0search1\"]}/>"]
    {
        assert_eq!(convert(&format!("So {form}."), &references).0, format!("So {link}."));
        assert_eq!(convert(&format!("So.{form}"), &references).0, format!("So. {link}"));
    }
    let block = |inner: &str| format!("```json\n{{\"final\": \"{inner}\"}}\n```");
    let cited = block(&format!("\u{e203}So.\u{e204}{cite}"));
    assert_eq!(convert(&cited, &references).0, block(&format!("So. {link}")));
}

#[test]
fn a_sandbox_link_leads_to_the_chat() {
    let source = "Get [the *data*](sandbox:/mnt/data/a(1).csv), not `[b](sandbox:/b)`.";
    let (markdown, live) = convert(source, &[]);
    assert_eq!(live, "Get [the *data*");
    assert_eq!(
        replace_sandbox_links(&markdown, "https://chatgpt.com/c/1"),
        "Get [the *data*](https://chatgpt.com/c/1), not `[b](sandbox:/b)`."
    );
}

#[test]
fn prose_code_and_finished_components_are_given_live() {
    let source = "A list:\n<box>\n<text>One</text>\n</box>\nAnd code:\n```\nlet a = <b>";
    assert_eq!(convert(source, &[]).1, "A list:\n\nOne\n\nAnd code:\n```\nlet a = <b>");
}

#[test]
fn runaway_markup_stays_as_it_was_written() {
    let loops = "{#each [1,2,3,4,5,6,7,8,9] as n}".repeat(30) + "x" + &"{/each}".repeat(30);
    for source in [loops, "<Deep>\n".repeat(20_000), "<a b=\"".repeat(20_000)] {
        assert_eq!(to_markdown(&source, &[], true), source);
    }
    let doubling = "{@body const a = [1]}".to_owned() + &"{@body const a = [a, a]}".repeat(60);
    assert!(to_markdown(&(doubling + "{a}"), &[], true).len() < 10 << 20);
    let nested = format!("<text>{{{}}}</text>", "(".repeat(50_000));
    assert!(to_markdown(&nested, &[], true).starts_with("{((("));
}

const PIECES: &[&str] = &[
    "a",
    " ",
    "\n",
    "é",
    "`",
    "```",
    "~~~",
    "<",
    ">",
    "/>",
    "\"",
    "'",
    "<box>",
    "</box>",
    "<text>",
    "</text>",
    "<escape>",
    "</escape>",
    "<CodeBlock language=\"x\">",
    "</CodeBlock>",
    "<Card>",
    "</Card>",
    "<row gap={1}>",
    "<table>",
    "<table-row>",
    "<list-item>",
    "<Link url=",
    "{",
    "}",
    "{#if a}",
    "{:else}",
    "{/if}",
    "{#each [1, 'b'] as a}",
    "{/each}",
    "{@body const a = [1]}",
    "{a}",
    ":::",
    ":::writing",
    "- ",
    "\\",
    "\\(",
    "$$",
    "\u{e200}",
    "\u{e201}",
    "\u{e202}",
    "\u{e203}",
    " and some more words ",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn live_text_always_leads_up_to_the_answer(
        pieces in prop::collection::vec(prop::sample::select(PIECES), 0..24),
    ) {
        convert(&pieces.concat(), &[]);
    }

    #[test]
    fn code_is_never_changed(pieces in prop::collection::vec(prop::sample::select(PIECES), 0..16)) {
        let code = pieces.concat().replace(['\u{e200}', '\u{e203}'], "");
        let fence = "`".repeat(code.matches('`').count() + 3);
        let block = format!("{fence}\n{code}\n{fence}");
        prop_assert_eq!(&convert(&block, &[]).0, &block);
        prop_assert_eq!(&convert(&format!("<box>\n{block}\n</box>"), &[]).0, &block);
    }
}
