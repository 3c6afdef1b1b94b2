use axum::http::{HeaderMap, HeaderName};
use serde_json::{Value, json};

use super::*;
use crate::Models;
use crate::dialect::chat::Chat;
use crate::dialect::{Dialect, Incoming};
use crate::request::Call;

/// Wraps a repository, and uses it as the gateway does.
pub struct Fixture(pub Repository);

pub struct Case {
    pub request: Request,
    identity: Identity,
    pub admission: Result<Admission, Error>,
}

impl Fixture {
    pub fn new() -> Self {
        Self::on(Store::in_memory(&[crate::SCHEMA, crate::RESUMING_SCHEMA]).unwrap(), 90_000)
    }

    fn on(store: Store, window: usize) -> Self {
        Self(Repository::open(store, Effort::ALL.map(|effort| (effort, window)).into()).unwrap())
    }

    pub fn read<D: Dialect>(&self, body: &Value, headers: &Value) -> Request {
        let header = |(name, value): (&String, &Value)| {
            (name.parse::<HeaderName>().unwrap(), value.as_str().unwrap().parse().unwrap())
        };
        let headers: HeaderMap = headers.as_object().into_iter().flatten().map(header).collect();
        let (body, models) = (body.to_string(), Models([("gpt-*".into(), Effort::Medium)].into()));
        D::read(&Incoming {
            body: axum::body::Bytes::copy_from_slice(body.as_bytes()).into(),
            headers: &headers,
            choose_model: &|name| models.effort(name).map(Into::into),
            repository: &self.0,
        })
        .unwrap()
        .0
    }

    pub fn admit(&self, mut request: Request) -> Case {
        request.adapt_to_client();
        self.0.abbreviate_tools(&mut request);
        let identity = Identity::of(&request);
        let admission = self.0.rejoin(&request, &identity, &[], &[]).transpose();
        let admission = admission.unwrap_or_else(|| self.0.admit(&request, &identity));
        Case { request, identity, admission }
    }

    pub fn answer(&self, case: &Case, content: &str, calls: Vec<Call>) {
        let reply = Completion {
            turn: case.open().id,
            content: content.into(),
            calls,
            ..Completion::default()
        };
        self.0
            .record_answer(
                case.open(),
                &case.request,
                &case.identity,
                &reply,
                self.0.counter.text(content),
            )
            .unwrap();
    }

    pub fn deliver(&self, case: &Case) {
        self.0.begin_delivery(case.open().id).unwrap();
    }

    pub fn forget(&self, case: &Case) {
        self.0.forget(case.open().id).unwrap();
    }
}

impl Case {
    pub fn open(&self) -> &Exchange {
        match &self.admission {
            Ok(Admission::Open(exchange)) => exchange,
            other => panic!("no exchange was opened: {other:?}"),
        }
    }

    fn stored_answer(&self) -> Option<&Completion> {
        match &self.admission {
            Ok(Admission::Answered(_, reply)) => Some(reply),
            _ => None,
        }
    }
}

/// A client that keeps its own history.
#[derive(Clone)]
struct Client {
    body: Value,
    headers: Value,
}

impl Client {
    fn plain() -> Self {
        let messages = [json!({"role": "system", "content": "Be brief."})];
        Self { body: json!({"model": "sol-web-high", "messages": messages}), headers: json!({}) }
    }

    fn agent(headers: Value) -> Self {
        let mut client = Self { headers, ..Self::plain() };
        client.body["tools"] = json!([{"function": {"name": "Bash"}}]);
        client.set_system("x-anthropic-billing-header: cch=71fea;\nBe brief.");
        client.say("user", "go");
        client
    }

    fn messages(&mut self) -> &mut Vec<Value> {
        self.body["messages"].as_array_mut().unwrap()
    }

    fn set_system(&mut self, text: &str) {
        self.messages()[0]["content"] = text.into();
    }

    fn say(&mut self, role: &str, text: &str) -> &mut Self {
        self.messages().push(json!({"role": role, "content": text}));
        self
    }

    fn admit(&self, fixture: &Fixture) -> Case {
        fixture.admit(fixture.read::<Chat>(&self.body, &self.headers))
    }

    /// Sends the history, and has it answered with text.
    fn chat(&mut self, fixture: &Fixture, answer: &str) -> Case {
        let case = self.admit(fixture);
        fixture.answer(&case, answer, Vec::new());
        fixture.deliver(&case);
        self.say("assistant", answer);
        case
    }

    /// Sends the history, has it answered with a call, and appends the call's result.
    fn step(&mut self, fixture: &Fixture, result: &str) -> Case {
        let case = self.admit(fixture);
        let id = format!("call_{}_0123abcd", case.open().id);
        let call = Call { id: id.clone(), name: "Bash".into(), arguments: "{}".into() };
        fixture.answer(&case, "", vec![call]);
        fixture.deliver(&case);
        self.run(&id, result);
        case
    }

    fn run(&mut self, id: &str, result: &str) {
        let call = json!({"id": id, "function": {"name": "Bash", "arguments": "{\"changed\":1}"}});
        self.messages().push(json!({"role": "assistant", "content": "", "tool_calls": [call]}));
        self.messages().push(json!({"role": "tool", "tool_call_id": id, "content": result}));
    }
}

fn same_chat(first: &Case, second: &Case) -> bool {
    first.open().conversation == second.open().conversation
}

/// Returns the prompt without its closing reminder.
fn typed(case: &Case) -> &str {
    case.open().prompt.split("\n\nREMINDER: ").next().unwrap()
}

#[test]
fn a_billing_line_that_changes_costs_nothing() {
    let (fixture, mut agent) = (Fixture::new(), Client::agent(json!({})));
    let first = agent.step(&fixture, "done");
    agent.set_system("x-anthropic-billing-header: cch=0aaa9;\nBe brief.");
    let second = agent.admit(&fixture);
    assert!(same_chat(&first, &second));
    assert_eq!(typed(&second), "TOOL RESULT 1 Bash\ndone");
}

#[test]
fn a_note_added_each_turn_is_delivered_without_a_replay() {
    for merged_at_the_front in [false, true] {
        let (fixture, mut agent) = (Fixture::new(), Client::agent(json!({})));
        let mut system = "Be brief.\nUse the tools, and say what you did with them.".to_owned();
        agent.set_system(&system);
        let first = agent.step(&fixture, "ok 0");
        for turn in 1..=10 {
            let note = format!("<total_tokens>{turn}</total_tokens>");
            let result = format!("TOOL RESULT 1 Bash\nok {}", turn - 1);
            let expected = if merged_at_the_front {
                system += &format!("\n{note}");
                agent.set_system(&system);
                format!("SYSTEM LINES ADDED\n{note}\n\n{result}")
            } else {
                agent.say("system", &note);
                format!("{result}\n\nSYSTEM\n{note}")
            };
            let next = agent.step(&fixture, &format!("ok {turn}"));
            assert!(same_chat(&first, &next));
            assert_eq!(typed(&next), expected);
        }
    }
}

#[test]
fn sessions_and_sub_agents_with_the_same_words_never_cross() {
    let fixture = Fixture::new();
    let (session, sub_agent) = ("x-claude-code-session-id", "x-claude-code-agent-id");
    let mut agents = [
        json!({session: "a"}),
        json!({session: "b"}),
        json!({session: "a", sub_agent: "1"}),
        json!({session: "a", sub_agent: "2"}),
        json!({}),
        json!({}),
    ]
    .map(Client::agent);
    let mut round = || -> Vec<Case> {
        let step =
            |(index, agent): (usize, &mut Client)| agent.step(&fixture, &format!("of {index}"));
        agents.iter_mut().enumerate().map(step).collect()
    };
    let firsts = round();
    for _ in 0..3 {
        for (index, case) in round().iter().enumerate() {
            assert_eq!(firsts.iter().position(|first| same_chat(first, case)), Some(index));
            assert!(typed(case).ends_with(&format!("Bash\nof {index}")));
        }
    }
}

#[test]
fn twins_that_shared_a_reply_part_when_they_differ() {
    let (fixture, mut first) = (Fixture::new(), Client::agent(json!({})));
    let mut second = first.clone();
    let opened = second.admit(&fixture);
    assert_eq!(first.step(&fixture, "of the first").open().id, opened.open().id);
    second.run("call_1_0123abcd", "of the second");

    assert!(same_chat(&opened, &first.step(&fixture, "more")));
    let parted = second.admit(&fixture);
    assert!(!same_chat(&opened, &parted));
    assert!(typed(&parted).contains("of the second") && !typed(&parted).contains("of the first"));
}

#[test]
fn results_sent_again_get_the_stored_reply_and_a_prompt_asked_again_a_new_one() {
    let (fixture, mut agent) = (Fixture::new(), Client::agent(json!({})));
    let opening = agent.clone();
    agent.step(&fixture, "ok");
    let with_result = agent.clone();
    agent.chat(&fixture, "Done.");
    assert_eq!(with_result.admit(&fixture).stored_answer().unwrap().content, "Done.");

    let again = opening.admit(&fixture);
    fixture.answer(&again, "Nobody got this.", Vec::new());
    assert_eq!(opening.admit(&fixture).stored_answer().unwrap().content, "Nobody got this.");
}

#[test]
fn an_agent_that_drops_its_last_exchange_stays_in_its_chat() {
    let (fixture, mut agent) = (Fixture::new(), Client::agent(json!({})));
    let first = agent.chat(&fixture, "Hello.");
    agent.clone().say("user", "a slip").chat(&fixture, "Pardon?");
    let retyped = agent.say("user", "what I meant").admit(&fixture);
    assert!(same_chat(&first, &retyped));
    assert!(typed(&retyped).starts_with("NOTE\nYour last reply was withdrawn"));
    assert!(typed(&retyped).ends_with("\n\nUSER\nwhat I meant"));
}

#[test]
fn a_history_that_was_rewritten_is_replayed_in_a_fresh_chat() {
    let (fixture, mut client) = (Fixture::new(), Client::plain());
    let first = client.say("user", "one").step(&fixture, "the result");
    client.chat(&fixture, "Fine.");
    client.say("user", "two");
    for edited_message in [1, 3, 4] {
        let mut edited = client.clone();
        edited.messages()[edited_message]["content"] = "EDITED".into();
        let replay = edited.admit(&fixture);
        assert!(!same_chat(&first, &replay));
        assert!(typed(&replay).contains("SYSTEM\nBe brief.") && typed(&replay).contains("EDITED"));
    }
    assert_eq!(typed(&client.admit(&fixture)), "USER\ntwo");
}

#[test]
fn a_failed_request_is_replayed_twice_at_most() {
    let (fixture, mut agent) = (Fixture::new(), Client::agent(json!({})));
    let mut chats = vec![agent.step(&fixture, "ok").open().conversation.clone()];
    for _ in 0..3 {
        // Each try takes 50 minutes.
        fixture.0.execute("UPDATE exchanges SET changed_at = changed_at - 3000", []).unwrap();
        let case = agent.admit(&fixture);
        chats.push(case.open().conversation.clone());
        fixture.0.record_failure(case.open().id, &Code::MalformedReply.because("No.")).unwrap();
    }
    chats.dedup();
    assert_eq!(chats.len(), 3);
    assert_eq!(agent.admit(&fixture).admission.unwrap_err().code, Code::MalformedReply);
}

#[test]
fn a_reply_that_was_still_leaving_when_the_host_died_is_given_again() {
    let (fixture, mut client) = (Fixture::new(), Client::plain());
    let asked = client.say("user", "one").clone();
    client.chat(&fixture, "First.");
    let fixture = Fixture::on(fixture.0.store, 90_000);
    assert_eq!(asked.admit(&fixture).stored_answer().unwrap().content, "First.");

    fixture.0.begin_delivery(1).and_then(|()| fixture.0.end_delivery(None)).unwrap();
    assert!(asked.admit(&Fixture::on(fixture.0.store, 90_000)).stored_answer().is_none());
}

#[test]
fn an_exchange_that_was_cut_off_waits_twelve_hours_for_each_retry() {
    let (fixture, mut client) = (Fixture::new(), Client::plain());
    let wait = |hours: i64| {
        let sql = "UPDATE exchanges SET changed_at = changed_at - ?1 * 3600";
        fixture.0.execute(sql, [hours]).unwrap();
    };
    let first = client.say("user", "What is new today?").admit(&fixture);
    let id = first.open().id;
    for _ in 0..2 {
        wait(11);
        assert_eq!(client.admit(&fixture).open().id, id);
    }
    wait(13);
    let running = fixture.0.rejoin(&first.request, &first.identity, &[id], &[]).unwrap();
    assert!(matches!(running, Some(Admission::Open(it)) if it.id == id));
    wait(13);
    assert!(!same_chat(&first, &client.admit(&fixture)));

    // Results for our own calls cannot be a new question.
    let mut agent = Client::agent(json!({}));
    agent.step(&fixture, "ok");
    let results = agent.admit(&fixture);
    wait(100);
    assert_eq!(agent.admit(&fixture).open().id, results.open().id);
}

#[test]
fn a_chat_that_outgrows_the_window_is_replayed_while_the_history_fits() {
    let (fixture, mut agent) =
        (Fixture::on(Fixture::new().0.store, 2_000), Client::agent(json!({})));
    let first = agent.chat(&fixture, "Hello.");
    let long = "word ".repeat(900);
    assert!(same_chat(&first, &agent.clone().say("user", &long).chat(&fixture, "Pardon?")));
    assert!(!same_chat(&first, &agent.say("user", &format!("{long}!")).chat(&fixture, "Yes.")));
    let refusal = agent.say("user", &long).admit(&fixture).admission.unwrap_err();
    assert_eq!(refusal.code, Code::ContextLength);
}

#[test]
fn moving_to_a_fresh_chat_counts_as_a_failure_and_closes_the_old_one() {
    let (fixture, mut client) = (Fixture::new(), Client::plain());
    let first = client.say("user", "one").chat(&fixture, "Fine.");
    let case = client.clone().say("user", "two").admit(&fixture);
    let why = Code::Conflict.because("Closed.");
    let move_on = || fixture.0.move_on(case.open().id, &case.request, &case.identity, &why);
    assert!(move_on().unwrap().prompt.contains("\nSYSTEM\n"));
    assert!(move_on().is_ok() && move_on().is_err());
    assert!(!same_chat(&first, &client.say("user", "three").admit(&fixture)));
}

fn session() -> Client {
    Client::agent(json!({"x-claude-code-session-id": "s"}))
}

#[test]
fn after_an_interruption_only_the_new_words_are_typed() {
    const MARK: &str = "[Request interrupted by user]";
    let note = "NOTE\nYour last reply was withdrawn, and no call in it was run. Disregard it";
    for has_history in [false, true] {
        let retyped = format!("{note}, and the user's request that it answered.\n\nUSER\nnew");
        let added = format!("{note}.\n\nUSER\n{MARK}\n\nUSER\nnew");
        for (kept, expected) in [
            (&[][..], &retyped),
            (&[("user", "old"), ("user", MARK)], &added),
            (&[("user", "old"), ("assistant", "I will"), ("user", MARK)], &added),
        ] {
            let (fixture, mut agent) = (Fixture::new(), session());
            if has_history {
                agent.step(&fixture, "a long result");
            } else {
                agent.messages().pop();
            }
            let first = agent.clone().say("user", "old").chat(&fixture, "I will begin.");
            for (role, text) in kept {
                agent.say(role, text);
            }
            let second = agent.say("user", "new").chat(&fixture, "Fine.");
            assert!(same_chat(&first, &second));
            assert_eq!(typed(&second), expected);
            assert_eq!(typed(&agent.say("user", "more").admit(&fixture)), "USER\nmore");
        }
    }
}

#[test]
fn a_side_request_and_another_session_interrupt_nothing() {
    let (fixture, mut agent) = (Fixture::new(), session());
    let mut search = agent.clone();
    let first = agent.chat(&fixture, "Hello.");
    search.body["tools"] = json!([]);
    assert!(!same_chat(&first, &search.say("user", "search").admit(&fixture)));
    let mut other = Client::agent(json!({"x-claude-code-session-id": "t"}));
    assert!(!same_chat(&first, &other.say("user", "more").admit(&fixture)));
}

#[test]
fn compaction_retypes_no_result_and_asks_for_no_block() {
    let (fixture, mut agent) = (Fixture::new(), Client::agent(json!({})));
    let first = agent.step(&fixture, "the first result");
    agent.clone().step(&fixture, "too long to fit");
    let request = "Respond with TEXT ONLY, in a <summary> block.";
    let case = agent.say("user", request).admit(&fixture);
    assert!(same_chat(&first, &case) && !case.open().prompt.contains("the first result"));
    assert!(case.open().prompt.ends_with("call no tool and write no json block."));
}

#[test]
fn the_same_step_five_times_in_a_row_is_a_loop_until_something_new_is_said() {
    let (fixture, mut agent) = (Fixture::new(), session());
    for _ in 0..6 {
        agent.step(&fixture, "no such file");
    }
    assert_eq!(agent.admit(&fixture).admission.unwrap_err().code, Code::LoopDetected);
    assert!(agent.say("user", "try another way").admit(&fixture).admission.is_ok());
}

#[test]
fn a_replay_says_what_was_wrong_with_the_last_reply() {
    let (fixture, agent) = (Fixture::new(), session());
    let error = crate::malformed::malformed_reply("Raw block 2 is not closed.");
    fixture.0.record_failure(agent.admit(&fixture).open().id, &error).unwrap();
    assert!(
        typed(&agent.admit(&fixture))
            .contains("nothing in it was run. Raw block 2 is not closed.\n")
    );
}

#[test]
fn rare_tools_and_those_over_a_fifth_of_the_window_are_abbreviated_until_used() {
    let tool = |name: &str, words: usize| json!({"function": {"name": name, "description": format!("Brief. {}End of {name}.", "word ".repeat(words))}});
    for (mut client, tools, short) in [
        (session(), [tool("Bash", 50), tool("Plan", 50), tool("mcp__x", 50)], "Plan"),
        (Client::plain(), [tool("a", 9_000), tool("b", 10_000), tool("c", 50)], "b"),
    ] {
        let fixture = Fixture::new();
        client.body["tools"] = json!(tools);
        let first = client.say("user", "start").admit(&fixture);
        assert_eq!(typed(&first).matches("End of ").count(), 2);
        assert!(!typed(&first).contains(&format!("End of {short}.")));
        let call =
            Call { id: "call_1_0123abcd".into(), name: short.into(), arguments: "{}".into() };
        fixture.answer(&first, "", vec![call]);
        client.run("call_1_0123abcd", "ok");
        let last_call = client.messages().len() - 2;
        client.messages()[last_call]["tool_calls"][0]["function"]["name"] = short.into();
        let second = client.admit(&fixture);
        assert!(same_chat(&first, &second) && typed(&second).contains(&format!("End of {short}.")));
        assert_eq!(typed(&second).matches("End of ").count(), 1);
    }
}

#[test]
fn aiders_moving_files_and_appended_reminder_do_not_break_its_chat() {
    let rules = format!("# Rules\n\n{}", "Give each edit as a block. ".repeat(5));
    let (fixture, mut aider) = (Fixture::new(), Client::plain());
    aider.set_system(&format!("Act as a developer.\n{rules}"));
    let with_files = |aider: &Client, file: &str, words: &str| {
        let mut request = aider.clone();
        request.say("user", &format!("I have *added these files to the chat* to edit.\n{file}"));
        request
            .say("assistant", "Ok, I will edit those.")
            .say("user", &format!("{words}\n\n{rules}"));
        request
    };
    let first = with_files(&aider, "x = 1", "make it 2").chat(&fixture, "Edited.");
    aider.say("user", "make it 2").say("assistant", "Edited.");
    let second = with_files(&aider, "x = 2", "now 3").admit(&fixture);
    assert!(same_chat(&first, &second));
    assert!(
        typed(&second).contains("x = 2\n\nUSER\nnow 3") && !typed(&second).contains("make it 2")
    );
}
