use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use solweb_toolcall::{Block, Call, Choice, Context, Message, Offer, Tool, Violation, parse};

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
    ];
    Offer { tools, ..Offer::default() }
}

fn context(offer: &Offer) -> Context<'_> {
    Context { offer, system: "", history: &[], used_sandbox: false, corrected: false }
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
        fenced(r#"{"name":"Bash","arguments":{"command":"touch x"}}"#),
        format!("You wrote:\n\n> ```json\n> {LS}\n> ```"),
        format!("````markdown\n{}\n````", fenced(LS)),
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
        (with_ls(r#"{"tool": "Read"}"#), "Read has no \"arguments\""),
        (with_ls(r#"{"tool": "Read", "arguments": {}}"#), "\"file_path\" is a required property"),
        (
            with_ls(r#"{"tool": "Read", "arguments": {"file_path": 1}}"#),
            "/file_path is not of type",
        ),
        (with_ls(r#"{"tool": "final", "text": "Done."}"#), "must stand alone"),
        (with_ls("7"), "no \"tool\" name"),
        (fenced(r#"{"tool": "final", "text": " "}"#), "not empty"),
        (LS.into(), "not in a fenced json block"),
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
    ] {
        assert_eq!(read(denial), Err(Violation::Denial));
        let reply = fenced(json!({"tool": "final", "text": denial}));
        assert_eq!(
            parse(&reply, &Context { corrected: true, ..context(&offer()) }),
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
        let history = [Block::Result { name: "Read", id: "1", content: &content }];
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
