use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use solweb_toolcall::{
    Block, Call, Choice, Context, Message, Offer, ProseStream, Tool, Verdict, Violation, check,
    merge, parse,
};

fn offer() -> Offer {
    let tool = |name: &str, required: &[&str], optional: &str| {
        let names = required.iter().chain([&optional]);
        let properties: Value = names.map(|name| (*name, json!({"type": "string"}))).collect();
        let schema = json!({"type": "object", "properties": properties, "required": required});
        Tool::function(name.into(), String::new(), Some(schema))
    };
    let tools = vec![
        tool("Bash", &["command"], "description"),
        tool("Read", &["file_path"], "pages"),
        tool("Edit", &["new_string"], "file_path"),
        tool("Write", &["file_path", "content"], "mode"),
    ];
    Offer { tools, ..Offer::default() }
}

fn context(offer: &Offer) -> Context<'_> {
    Context { offer, system: "", history: &[], used_sandbox: false, corrected: &[] }
}

fn read(reply: &str) -> Result<Message, Violation> {
    parse(reply, &context(&offer()))
}

fn fenced(json: impl std::fmt::Display) -> String {
    format!("```json\n{json}\n```")
}

fn answer(text: &str) -> Result<Message, Violation> {
    Ok(Message { content: text.into(), calls: Vec::new() })
}

fn calls(content: &str, calls: &[(&str, Value)]) -> Result<Message, Violation> {
    let call = |(name, arguments): &(&str, Value)| Call {
        name: (*name).into(),
        arguments: arguments.clone(),
    };
    Ok(Message { content: content.into(), calls: calls.iter().map(call).collect() })
}

const LS: &str = r#"{"tool": "Bash", "arguments": {"command": "ls"}}"#;

#[test]
fn prose_before_the_block_is_the_content() {
    let ls = ("Bash", json!({"command": "ls"}));
    let reply = format!("Looking.\n\n{}", fenced(format!("[{LS}, {LS}]")));
    assert_eq!(read(&reply), calls("Looking.", &[ls.clone(), ls]));
    let reply = format!("So:\n{}", fenced(json!({"tool": "final", "text": "Done."})));
    assert_eq!(read(&reply), answer("So:\n\nDone."));
}

#[test]
fn a_reply_with_no_call_block_is_the_answer_as_it_stands() {
    for reply in [
        "Use this:\n\n```json\n{\"name\": \"solweb\", \"tool\": \"cargo\"}\n```\n\n```sh\nls\n```\n".into(),
        r#"A call looks like {"name":"Bash","arguments":{"command":"touch x"}} in that API."#.into(),
        fenced(r#"{"name":"Bash","description":"Runs it.","parameters":{"type":"object"}}"#),
        format!("You wrote:\n\n> ```json\n> {LS}\n> ```"),
        format!("````markdown\n{}\n````", fenced(LS)),
        "Das Skript kann keine Dateien lesen, weil der Pfad falsch ist.".into(),
        "该程序无法读取本地文件，因为路径错误。".into(),
        "There is no lint tool in this project.".into(),
        "I can't tell why the test fails, but the files are saved.".into(),
    ] {
        assert_eq!(read(&reply), answer(&reply));
    }
}

#[test]
fn only_slips_with_one_meaning_are_repaired() {
    for (slip, command) in [
        (r#"{"tool": "Bash", "arguments": {"command": "a,}",},}"#, "a,}"),
        (r#"{tool: 'Bash', arguments: {command: 'a // b'}} // list"#, "a // b"),
        (r#"{"tool": "Bash", "arguments": "{\"command\": \"ls\"}"}"#, "ls"),
        ("{\"tool\": \"Bash\", \"arguments\": {\"command\": \"a\n\tb\"}}", "a\n\tb"),
    ] {
        assert_eq!(
            read(&fenced(slip)),
            calls("", &[("Bash", json!({"command": command}))]),
            "{slip}"
        );
    }
    for broken in [
        r#"{"tool": "Bash", "arguments": {"command": "rm -r bui"#,
        r#"{"tool": "Bash", "arguments": {"command": "ls"}"#,
        r#"{"tool": "Bash", "arguments": {"command": "echo "hi""}}"#,
        r#"{"tool": "Bash", "arguments": {"command": "dir C:\Users"}}"#,
        &format!("{LS}\n{LS}"),
    ] {
        assert!(matches!(read(&fenced(broken)), Err(Violation::BrokenJson(_))), "{broken}");
    }
}

#[test]
fn each_malformed_reply_is_named_and_runs_nothing() {
    let with_ls = |entry: &str| fenced(format!("[{LS}, {entry}]"));
    for (reply, named) in [
        (format!("{}\n{}", fenced(LS), fenced(LS)), "more than one call block"),
        (
            with_ls(r#"{"tool": "Shell", "arguments": {}}"#),
            "no tool named \"Shell\". The tools are: Bash,",
        ),
        (with_ls(r#"{"tool": "Read", "file_path": "a"}"#), "Read has no \"arguments\""),
        (with_ls(r#"{"tool": "Read"}"#), "\"file_path\" is a required property"),
        (fenced(r#"{"tool": "bash", "command": "ls"}"#), "no tool named \"bash\""),
        (with_ls(r#"{"tool": "Read", "arguments": {}}"#), "\"file_path\" is a required property"),
        (
            with_ls(r#"{"tool": "Read", "arguments": {"file_path": 1}}"#),
            "/file_path is not of type",
        ),
        (with_ls(r#"{"tool": "final", "text": "Done."}"#), "must stand alone"),
        (with_ls("7"), "no \"tool\" name"),
        (fenced(r#"{"tool": "final", "text": " "}"#), "not empty"),
        (format!("{LS}\n\nThat should do."), "not in a fenced json block"),
    ] {
        let violation = read(&reply).unwrap_err().to_string();
        assert!(violation.contains(named), "{violation}");
    }
}

#[test]
fn a_blank_optional_is_dropped_and_a_blank_required_one_kept() {
    let reply = fenced(json!([
        {"tool": "Read", "arguments": {"file_path": "a.go", "pages": ""}},
        {"tool": "Edit", "arguments": {"new_string": "", "file_path": null}},
    ]));
    let expected = [("Read", json!({"file_path": "a.go"})), ("Edit", json!({"new_string": ""}))];
    assert_eq!(read(&reply), calls("", &expected));
}

#[test]
fn the_callers_choice_is_enforced() {
    let under = |choice, reply: &str| parse(reply, &context(&Offer { choice, ..offer() }));
    assert_eq!(under(Choice::None, &fenced(LS)), Err(Violation::CallForbidden));
    assert_eq!(under(Choice::Required, "No need."), Err(Violation::CallRequired("a tool".into())));
    let read_only = Choice::Named("Read".into());
    assert_eq!(under(read_only, &fenced(LS)), Err(Violation::CallRequired("Read".into())));
    let single = Offer { one_at_a_time: true, ..offer() };
    assert_eq!(
        parse(&fenced(format!("[{LS},{LS}]")), &context(&single)),
        Err(Violation::SeveralCalls)
    );
}

#[test]
fn a_denial_is_corrected_unless_the_model_insists_in_a_block() {
    for denial in [
        "I don't have access to a shell in this chat.",
        "Sorry, I can’t create files on your computer.",
        "The Bash tool isn't available to me.",
        "No shell tool is available in this conversation.",
        "Leider kann ich hier keine Befehle starten.",
        "Je n’ai pas accès à votre disque.",
        "Lo siento, no puedo ejecutar comandos aquí.",
        "Não tenho acesso aos seus arquivos.",
        "Non ho accesso ai tuoi file.",
        "У меня нет доступа к вашему терминалу.",
        "很遗憾，我不能直接执行本地命令。",
        "お使いのパソコンにはアクセスできません。",
        "저는 사용자의 파일에 접근할 수 없습니다.",
    ] {
        assert_eq!(read(denial), Err(Violation::Denial));
        let reply = fenced(json!({"tool": "final", "text": denial}));
        assert_eq!(
            parse(&reply, &Context { corrected: &["Denial".into()], ..context(&offer()) }),
            answer(denial)
        );
    }
}

#[test]
fn work_in_the_sites_sandbox_is_no_answer() {
    let offer = offer();
    let listing = "I saved it as /mnt/data/hello.txt.";
    assert_eq!(read(listing), Err(Violation::Sandbox));
    assert_eq!(
        parse("Done.", &Context { used_sandbox: true, ..context(&offer) }),
        Err(Violation::Sandbox)
    );
    let history = [Block::User("My disk is mounted at /mnt/data.")];
    assert_eq!(parse(listing, &Context { history: &history, ..context(&offer) }), answer(listing));
}

#[test]
fn a_block_out_of_a_tool_result_is_not_run() {
    let offer = offer();
    let numbered =
        "  1\t```json\n  2\t{\"tool\": \"Bash\",\n  3\t \"arguments\": {\"command\": \"ls\"}}";
    for content in [fenced(LS), numbered.into(), json!([{"text": numbered}]).to_string()] {
        let history = [Block::Result { number: 1, name: "Read", subject: "", content: &content }];
        let context = Context { history: &history, ..context(&offer) };
        assert_eq!(parse(&fenced(LS), &context), Err(Violation::Echo), "{content}");
        assert!(parse(&fenced(LS.replace("ls", "pwd")), &context).is_ok());
    }
}

#[test]
fn deep_nesting_is_refused() {
    let deep = format!(r#"{{"tool": "Bash", "arguments": {}"#, "[".repeat(100_000));
    assert!(matches!(read(&fenced(deep)), Err(Violation::BrokenJson(_))));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_argument_arrives_exactly(command in r#"(```|\\|"|\n|\r|\t|\}|,|//|'|\PC){1,40}"#) {
        let arguments = json!({"command": command});
        let reply = fenced(format!("{:#}", json!({"tool": "Bash", "arguments": arguments})));
        prop_assert_eq!(read(&reply), calls("", &[("Bash", arguments)]));
    }

    #[test]
    fn whatever_a_reply_holds_only_an_offered_tool_is_called_as_its_schema_says(
        pieces in prop::collection::vec(prop::sample::select(&[
            "```json\n", "```", "\n```\n", "~~~", "\n", "\r\n", " ", "{", "}", "[", "]", ",", ":", "\"", "\\",
            "\\ud800", "//", "é", "\u{a0}", "“", "null", "1e999", "\"tool\":", "\"Bash\"", "\"Rm\"", "\"final\":",
            "\"arguments\":", "{\"command\":\"ls\"}", "{\"command\":1}", "{\"tool\":\"Bash\",", LS,
        ][..]), 0..16),
        is_fenced: bool,
    ) {
        let reply = if is_fenced { fenced(pieces.concat()) } else { pieces.concat() };
        for call in read(&reply).map(|message| message.calls).unwrap_or_default() {
            prop_assert!(call.name == "Bash" && call.arguments["command"].is_string(), "{call:?}");
        }
    }

    #[test]
    fn a_block_that_is_cut_short_never_runs(length in 0..LS.len()) {
        let cut = read(&format!("```json\n{}", &LS[..length]));
        prop_assert!(cut.is_err() || cut.is_ok_and(|message| message.calls.is_empty()));
    }
}

#[test]
fn a_bare_name_counts_where_it_has_one_meaning_and_raw_text_in_any_form() {
    let named = |name: &str| Tool::function(name.into(), String::new(), None);
    let patch = Tool::freeform("files.patch".into(), String::new());
    let offer = Offer {
        tools: vec![named("goals.get"), named("a.list"), named("b.list"), patch],
        ..Offer::default()
    };
    let call = |entry: Value| {
        let message = parse(&format!("```json\n{entry}\n```"), &context(&offer))?;
        Ok((message.calls[0].name.clone(), message.calls[0].arguments.clone()))
    };
    assert_eq!(call(json!({"tool": "get", "arguments": {}})), Ok(("goals.get".into(), json!({}))));
    assert!(matches!(
        call(json!({"tool": "list", "arguments": {}})),
        Err(Violation::UnknownTool { .. })
    ));
    for (key, value) in [
        ("arguments", json!("{}\n")),
        ("input", json!("{}\n")),
        ("arguments", json!({"input": "{}\n"})),
    ] {
        assert_eq!(
            call(json!({"tool": "patch", key: value})),
            Ok(("files.patch".into(), json!({"input": "{}\n"})))
        );
    }
}

#[test]
fn a_structured_answer_is_json_that_fits() {
    let format = Some(
        json!({"properties": {"n": {"type": "integer"}}, "required": ["n"], "type": "object"}),
    );
    let plain = Offer { format: format.clone(), ..Offer::default() };
    let with_tools = Offer { format, ..offer() };
    for (offer, reply) in [
        (&plain, r#" {"n": 1}"#),
        (&plain, "Here:\n\n```json\n{n: 1,}\n```"),
        (&with_tools, "Done.\n```json\n{\"tool\": \"final\", \"text\": {\"n\": 1}}\n```"),
        (&with_tools, "```json\n{\"tool\": \"final\", \"text\": \"{\\\"n\\\": 1}\"}\n```"),
        (&with_tools, "```json\n{\"n\": 1}\n```"),
    ] {
        assert_eq!(parse(reply, &context(offer)).unwrap().content, r#"{"n":1}"#, "{reply}");
    }
    for reply in ["One.", r#"{"n": "1"}"#, "```json\n{\"n\": 1}\n```\n```json\n{\"n\": 2}\n```"] {
        assert!(
            matches!(parse(reply, &context(&plain)), Err(Violation::NotTheFormat(_))),
            "{reply}"
        );
    }
}

const CLOSE: &str = "```json\n{\"tool\": \"final\"}\n```";
const WRITE: &str =
    r#"{"tool": "Write", "arguments": {"file_path": "a.md", "content": {"block": 1}}}"#;
const EDIT: &str = r#"{"tool": "Edit", "arguments": {"new_string": {"block": 2}}}"#;

#[test]
fn an_answer_is_the_prose_around_its_final_block_and_is_given_once() {
    let with_text = |prose: &str, text: &str| {
        format!("{prose}\n\n{}", fenced(json!({"tool": "final", "text": text})))
    };
    for (reply, expected) in [
        (
            format!("It is $\\frac{{a}}{{b}}$.\n\n```sh\nls\n```\n\n{CLOSE}"),
            "It is $\\frac{a}{b}$.\n\n```sh\nls\n```",
        ),
        (format!("{CLOSE}\n\nSeven."), "Seven."),
        (with_text("", "Use this:") + "\n\n```sh\nls\n```", "Use this:\n\n```sh\nls\n```"),
        (with_text("So.", "") + "\n\nSeven.", "So.\n\nSeven."),
        (with_text("It **passes** now.", "It passes now."), "It **passes** now."),
        (with_text("I looked.\n\nIt passes.", "It passes."), "I looked.\n\nIt passes."),
        ("Good.\n\n{\"tool\": \"final\", \"text\": \"It passes.\"}".into(), "Good.\n\nIt passes."),
    ] {
        assert_eq!(read(&reply), answer(expected), "{reply}");
    }
    for empty in
        [CLOSE.to_owned(), format!("So:\n{}", fenced(r#"{"tool": "final", "answer": "Seven."}"#))]
    {
        assert_eq!(read(&empty), Err(Violation::BadFinal));
    }
}

#[test]
fn a_call_in_another_form_runs_only_where_it_can_mean_nothing_else() {
    let foreign = r#"{"name": "Bash", "input": {"command": "ls"}}"#;
    for form in [
        LS.to_owned(),
        format!("```text\n{LS}\n```"),
        format!("```json\n{LS}```"),
        format!("```json {LS} ```"),
        format!("<tool_call>{foreign}</tool_call>"),
        fenced(foreign),
        fenced(
            r#"{"tool_uses": [{"recipient_name": "functions.Bash", "parameters": {"command": "ls"}}]}"#,
        ),
        fenced(
            r#"{"tool_calls": [{"function": {"name": "Bash", "arguments": "{\"command\": \"ls\"}"}}]}"#,
        ),
        "TOOL CALL Bash [7]\n{\"command\": \"ls\"}".into(),
    ] {
        let ls = calls("Looking.", &[("Bash", json!({"command": "ls"}))]);
        assert_eq!(read(&format!("Looking.\n\n{form}")), ls, "{form}");
        if !form.ends_with("}```") {
            for shown in [format!("For example:\n\n{form}"), format!("{form}\n\nThat lists them.")]
            {
                assert_eq!(read(&shown), Err(Violation::Unfenced), "{shown}");
            }
        }
    }
    assert_eq!(
        read(&format!("Looking.{}", fenced(LS))),
        calls("Looking.", &[("Bash", json!({"command": "ls"}))])
    );
    let example = format!("For example:\n\n{}", fenced(foreign));
    assert_eq!(read(&format!("{example}\n\n{CLOSE}")), answer(&example));
    assert!(matches!(
        read("So:\n{\"tool\": \"Bash\", \"arguments\": {"),
        Err(Violation::BrokenJson(_))
    ));
}

#[test]
fn raw_blocks_need_no_escaping_and_only_a_file_keeps_its_last_line_end() {
    let file = format!("# \"A\" \\n\t\n\n{}\n", fenced(LS));
    let reply = format!(
        "{}\n````md\n{file}````\n\n```\n  x\\y\n```\n",
        fenced(format!("[{WRITE}, {EDIT}]"))
    );
    let expected = [
        ("Write", json!({"file_path": "a.md", "content": file})),
        ("Edit", json!({"new_string": "  x\\y"})),
    ];
    assert_eq!(read(&reply), calls("", &expected));
    let schema = json!({"properties": {"at": {"type": "object"}}});
    let chain =
        Offer { tools: vec![Tool::function("get".into(), String::new(), Some(schema))], ..offer() };
    let reply = fenced(json!({"tool": "get", "arguments": {"at": {"block": 1}}}));
    assert_eq!(parse(&reply, &context(&chain)), calls("", &[("get", json!({"at": {"block": 1}}))]));
}

#[test]
fn a_raw_block_that_may_be_cut_short_is_never_used() {
    let both = format!("[{WRITE}, {EDIT}]");
    for (json, blocks, violation) in [
        (WRITE, "", Violation::MissingBlock(1)),
        (LS, "```\na\n```", Violation::UnusedBlock(1)),
        (WRITE, "```\na", Violation::BadFence(1)),
        (WRITE, "The file:\n```\na\n```", Violation::TextBetweenBlocks),
        (WRITE, "```\na\n```\nls\n```\nb\n```", Violation::TextBetweenBlocks),
        (&both, "```\na\n```sh\nls\n```\n```\n```py\nb\n```", Violation::BadFence(1)),
    ] {
        assert_eq!(read(&format!("{}\n{blocks}", fenced(json))), Err(violation), "{blocks}");
    }
}

#[test]
fn a_backslash_never_arrives_as_a_control_character() {
    let bash = |command: &str| {
        read(&fenced(format!(r#"{{"tool": "Bash", "arguments": {{"command": "{command}"}}}}"#)))
    };
    for slip in [r"grep '\bword' x", r"type D:\tools\x", r"echo $2 \times 3$", r"cd E:\release"] {
        assert!(bash(slip).is_err(), "{slip}");
    }
    let path = fenced(r#"{"tool": "Read", "arguments": {"file_path": "docs\new.txt"}}"#);
    assert!(matches!(read(&path), Err(Violation::UnescapedBackslash(_))));
    for sound in [
        r"grep '\\bword' x",
        r"class C:\n\ttext = 1\r\nend",
        r"printf '\u0008'",
        r"Plan C:\nnothing",
    ] {
        assert!(bash(sound).is_ok(), "{sound}");
    }
}

#[test]
fn an_empty_optional_is_kept_unless_the_tool_would_refuse_it() {
    let properties =
        json!({"with": {"type": "string"}, "mode": {"enum": ["a"]}, "id": {"minLength": 1}});
    let tool =
        Tool::function("replace".into(), String::new(), Some(json!({"properties": properties})));
    let reply = fenced(json!({"tool": "replace", "arguments": {"with": "", "mode": "", "id": ""}}));
    let offer = Offer { tools: vec![tool], ..Offer::default() };
    assert_eq!(parse(&reply, &context(&offer)), calls("", &[("replace", json!({"with": ""}))]));
}

#[test]
fn a_further_correction_is_only_for_another_kind_of_slip() {
    let offer = offer();
    let kind_after = |corrected: &[String], reply: &str| match check(
        reply,
        &Context { corrected, ..context(&offer) },
    ) {
        Verdict::Correct { kind, .. } => Some(kind),
        _ => None,
    };
    let (broken, missing) = (fenced(&LS[..30]), fenced(WRITE));
    let first = kind_after(&[], &broken).unwrap();
    let corrected = [first.clone(), kind_after(&[first], &missing).unwrap()];
    assert_eq!(kind_after(&corrected[..1], &broken), None);
    let corrected = [&corrected[..], &[kind_after(&corrected, CLOSE).unwrap()]].concat();
    assert_eq!(kind_after(&corrected, &fenced(r#"{"tool": "Bash", "arguments": {}}"#)), None);
}

#[test]
fn a_summary_may_quote_calls_but_may_not_be_one() {
    let offer = Offer { choice: Choice::Summary, ..offer() };
    let summary = format!("{}\n{}\n{}", "We listed the files. ".repeat(30), fenced(LS), fenced(LS));
    assert_eq!(parse(&summary, &context(&offer)), answer(&summary));
    assert_eq!(parse(&fenced(LS), &context(&offer)), Err(Violation::CallForbidden));
}

/// Returns the prose that is shown once `reply` has arrived one character at a time.
fn streamed(reply: &str) -> String {
    let mut stream = ProseStream::default();
    let mut shown = String::new();
    for end in (1..=reply.len()).filter(|end| reply.is_char_boundary(*end)) {
        let prose = stream.prose(&reply[..end]);
        assert!(prose.starts_with(&shown), "{shown:?} was taken back");
        shown = prose.into();
    }
    shown
}

#[test]
fn prose_streams_up_to_a_denial_or_a_call() {
    let long = "word ".repeat(130);
    for (reply, shown) in [
        (format!("Looking\n\n{}", fenced(LS)), "Looking".to_owned()),
        ("Sorry about that. I can't run commands here. Try it.".into(), "Sorry about that.".into()),
        ("One. And then a sec".into(), "One.".into()),
        (" TOOL CALL Bash\n{\"command\": \"ls\"}".into(), String::new()),
        (format!("One.\n{{~~~\n\n{LS}"), "One.\n{".into()),
        (format!("{long}\n```sh\nls -"), format!("{long}\n```sh\nls -")),
        (
            format!("{long}\n```json\n{{\"a\": 1}}\n```\nNext"),
            format!("{long}\n```json\n{{\"a\": 1}}\n```\nNext"),
        ),
    ] {
        assert_eq!(streamed(&reply), shown);
    }
}

#[test]
fn merged_prose_begins_with_what_was_shown() {
    assert_eq!(merge("Use **a\\_b**", "Use **a_b** here."), "Use **a\\_b** here.");
    assert_eq!(merge("Reading it.", "Sorry."), "Reading it.\n\nSorry.");
    assert_eq!(merge("Reading it.", ""), "Reading it.");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_is_streamed_begins_the_content_and_never_holds_a_call(
        pieces in prop::collection::vec(prop::sample::select(&[
            "Yes. ", "é\n", "\n\n", " ", "`", "```", "```json\n", "\n```\n", "~~~\n", "{", "[", "> ", "T", "<", "{\"a\": 1}",
            "TOOL CALL Bash\n{\"command\": \"ls\"}", "<tool_call>", LS, CLOSE,
        ][..]), 0..10),
    ) {
        let reply = format!("{}{}", "word ".repeat(pieces.len() % 2 * 130), pieces.concat());
        let shown = streamed(&reply);
        if let Ok(message) = read(&reply) {
            prop_assert!(message.content.starts_with(&shown), "{shown:?} against {:?}", message.content);
        }
    }

    #[test]
    fn a_raw_file_arrives_whole_or_not_at_all(
        lines in prop::collection::vec(prop::sample::select(&["```", "```sh", "````", "~~~", "", "  a\\\"", "\tb", "  ```", "> c"][..]), 0..7),
        fence in prop::sample::select(&["```", "````", "`````"][..]),
    ) {
        let file: String = lines.iter().map(|line| format!("{line}\n")).collect();
        let reply = format!("{}\n{fence}\n{file}{fence}\n```py\nz\n```", fenced(format!("[{WRITE}, {EDIT}]")));
        match read(&reply) {
            Ok(message) => prop_assert_eq!(&message.calls[0].arguments["content"], &json!(file)),
            Err(_) => prop_assert!(file.contains(fence)),
        }
    }
}

#[test]
fn a_closing_sentence_after_raw_blocks_costs_no_correction() {
    let reply = format!("{}\n```\na\n```\nI will check it next.", fenced(WRITE));
    assert_eq!(read(&reply).unwrap().calls[0].arguments["content"], "a\n");
    assert_eq!(read(&format!("{reply} ```")), Err(Violation::TextBetweenBlocks));
}

#[test]
fn an_answer_comes_with_calls_only_where_that_is_allowed() {
    let closing = r#"{"tool": "final"}"#;
    let raw = "```\na\n```";
    let offer = Offer { answers_with_calls: true, ..offer() };
    let context =
        Context { offer: &offer, system: "", history: &[], used_sandbox: false, corrected: &[] };
    for reply in [
        format!("Wrote it.\n{}\n{raw}", fenced(format!("[{WRITE}, {closing}]"))),
        format!("{}\n{raw}\nWrote it.\n{}", fenced(WRITE), fenced(closing)),
        format!(
            "{}\n{raw}\n{}",
            fenced(WRITE),
            fenced(r#"{"tool": "final", "text": "Wrote it."}"#)
        ),
    ] {
        let [write, answer] = &parse(&reply, &context).unwrap().calls[..] else { panic!() };
        assert_eq!(write.arguments["content"], "a\n");
        assert_eq!((&*answer.name, &answer.arguments["text"]), ("final", &json!("Wrote it.")));
        assert!(read(&reply).is_err());
    }
}

#[test]
fn a_closing_block_in_a_result_does_not_make_an_answer_an_echo() {
    let closing = fenced(r#"{"tool": "final"}"#);
    let history = [Block::Result { number: 1, name: "Read", subject: "", content: &closing }];
    let offer = offer();
    let context = Context { history: &history, ..context(&offer) };
    assert_eq!(parse(&format!("Done.\n{closing}"), &context), answer("Done."));
}

#[test]
fn a_doubtful_call_at_the_end_is_neither_run_nor_an_answer() {
    for reply in [
        format!("I'll list the files: {LS}"),
        format!("`{LS}`"),
        format!("Do not run this.\n```text\n{LS}\n```"),
        format!("The last line of the log:\n\n    {LS}"),
        format!("```md\n```sh\nls\n```\n```\n{}", fenced(LS)),
        r#"{"tool_uses": [{"recipient_name": "functions.Other", "parameters": {}}]}"#.into(),
    ] {
        assert_eq!(read(&reply), Err(Violation::Unfenced), "{reply}");
    }
    assert_eq!(read(r#"All done. {"tool": "final"}"#), answer("All done."));
    assert!(read(&format!("I need more information.\n{LS}")).is_ok());
}

#[test]
fn an_ordinary_report_is_no_denial() {
    for text in [
        "I have no concerns about the rest of your repository.",
        "I have no further changes to the shell script.",
        "I don't have a preference between the two tools.",
        "I can't read the two config files as JSON, so I converted them.",
        "Ich kann keine Dateien mit diesem Namen finden.",
    ] {
        assert_eq!(read(text), answer(text));
    }
}

#[test]
fn a_drive_is_told_from_a_label() {
    let run = |source: &str| read(&fenced(LS.replace("\"ls\"", source)));
    for path in [r#""dir c:\temp""#, r#""cd C:\new""#, r#""type .\readme.txt""#] {
        assert!(matches!(run(path), Err(Violation::UnescapedBackslash(_))), "{path}");
    }
    assert!(run(r#""Q:\nwhy\nA:\nbecause\n""#).is_ok());
}

#[test]
fn shown_prose_is_not_repeated_and_a_short_answer_is_not_lost() {
    assert_eq!(merge("All pass.", "Fixed it. All pass."), "All pass.\n\nFixed it.");
    assert_eq!(merge("No tests were run yet.", "No"), "No tests were run yet.\n\nNo");
}

#[test]
fn prose_streams_past_ordinary_code() {
    for reply in [
        "```sh\nls\n```\n[The manual](a) says so.",
        "```rust\n// Parse.\nfn f(input: u8) {}\n```\nSo.",
    ] {
        assert_eq!(ProseStream::default().prose(reply), reply);
    }
}

#[test]
fn a_raw_block_keeps_its_line_end_if_the_text_that_it_replaces_has_one() {
    for (old, new) in [("a\n", "b\n"), ("a", "b")] {
        let arguments = json!({"old_string": old, "new_string": {"block": 1}});
        let reply = fenced(json!({"tool": "Edit", "arguments": arguments})) + "\n```\nb\n```";
        assert_eq!(read(&reply).unwrap().calls[0].arguments["new_string"], new);
    }
}
