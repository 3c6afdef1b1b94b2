//! Tests whole workflows against the fake browser, with time paused.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use solweb_core::{Code, Operation, Result};
use solweb_testkit::{Prompt, Response, Rig};
use solweb_wire::{Cause, Effort};
use solweb_workspace::Workspaces;

use crate::requests::convergence::ReviewCandidateAndWait;
use crate::requests::exchanges::{ExchangeAndWait, StartExchange};
use crate::{Environment, Review, Settings, Status, Workflow};

const HOUR: Duration = Duration::from_secs(3600);

fn start(model: impl FnMut(&Prompt) -> Response + Send + 'static) -> (Rig, Review) {
    let rig = Rig::start(&[crate::SCHEMA, crate::COPIES_SCHEMA], model);
    let folders = solweb_workspace::Settings { data: rig.data.path().into(), ..Default::default() };
    let parts = (rig.chat.clone(), Arc::new(Workspaces::new(folders).unwrap()), rig.store.clone());
    let environment = Environment {
        start: Default::default(),
        data: rig.data.path().into(),
        models: Default::default(),
        window: 90_000,
        shell: Box::new(|_| Ok(None)),
        start_time: |_| panic!("a fault in the driver"),
        kill_tree: |_| {},
    };
    let settings = Settings { claude: "true".into(), ..Settings::default() };
    (rig, Review::open(parts, settings, environment, Default::default()).unwrap())
}

async fn call<O: Operation<Context = Review>>(review: &Review, input: Value) -> Result<O::Output> {
    serde_json::from_value::<O>(input).unwrap().run(review).await
}

fn question(operation_id: &str) -> Value {
    json!({"binding": "b", "operation_id": operation_id, "prompt": "Why?"})
}

async fn exchange(review: &Review, input: Value) -> Workflow {
    call::<ExchangeAndWait>(review, input).await.unwrap()
}

async fn submit_candidate(review: &Review, cycle: u32) -> Workflow {
    let evidence = json!([{"criterion": 1, "met": true, "evidence": "The test passes."}]);
    let input = json!({
        "binding": "b", "operation_id": cycle.to_string(), "target": "t", "criteria": ["c"],
        "candidate": {"summary": format!("Attempt {cycle}."), "evidence": evidence},
    });
    call::<ReviewCandidateAndWait>(review, input).await.unwrap()
}

fn settling_review(prompt: &Prompt) -> String {
    let verdict = prompt.text.lines().rfind(|line| line.ends_with(": SETTLED")).unwrap();
    format!("BLOCKERS: none\n{verdict}")
}

fn usage_cap(effort: Effort) -> Response {
    Response::Refusal(Cause::UsageCap.because("Capped.").limiting(vec![effort], None))
}

#[tokio::test(start_paused = true)]
async fn a_repeated_call_joins_an_hour_of_thinking_and_another_is_refused() {
    let (rig, review) = start(|_| Response::after(HOUR, "Because."));
    call::<StartExchange>(&review, question("1")).await.unwrap();
    let other = call::<ExchangeAndWait>(&review, question("2")).await;
    assert_eq!(other.unwrap_err().code, Code::ConversationBusy);
    assert_eq!(exchange(&review, question("1")).await.text.unwrap(), "Because.");
    assert_eq!(rig.site.prompts().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_reply_is_collected_after_the_browser_has_been_closed() {
    let (mut rig, review) = start(|_| Response::after(HOUR, "Because."));
    call::<StartExchange>(&review, question("1")).await.unwrap();
    tokio::time::sleep(HOUR / 2).await;
    rig.close_browser().await;
    tokio::time::sleep(HOUR).await;
    rig.open_browser();
    assert_eq!(exchange(&review, question("1")).await.status, Status::Completed);
    assert_eq!(rig.site.prompts().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_is_waited_out() {
    let (rig, review) = start(|prompt| match prompt.index {
        0 => Response::Refusal(Cause::RateLimited.because("Too many requests.")),
        _ => Response::text("Because."),
    });
    assert_eq!(exchange(&review, question("1")).await.status, Status::Completed);
    let [refused, repeated] = &rig.site.prompts()[..] else { panic!("two sends are expected") };
    assert!(repeated.received_at - refused.received_at >= Duration::from_secs(119));
}

#[tokio::test(start_paused = true)]
async fn usage_caps_lower_the_effort_but_never_to_instant() {
    let (rig, review) = start(|prompt| usage_cap(prompt.effort));
    let workflow = exchange(&review, question("1")).await;
    assert_eq!(
        (workflow.status, workflow.error.unwrap().code),
        (Status::Paused, Code::Turn(Cause::UsageCap))
    );
    let efforts: Vec<_> = rig.site.prompts().iter().map(|prompt| prompt.effort).collect();
    assert_eq!(efforts, [Effort::Pro, Effort::Xhigh, Effort::High, Effort::Medium]);
}

#[tokio::test(start_paused = true)]
async fn require_pro_sends_at_no_other_effort() {
    let (rig, review) = start(|prompt| usage_cap(prompt.effort));
    let mut input = question("1");
    input["require_pro"] = true.into();
    assert_eq!(exchange(&review, input).await.status, Status::Paused);
    assert_eq!(rig.site.prompts().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn only_this_cycles_verdict_settles() {
    let mut first_verdict = String::new();
    let (rig, review) = start(move |prompt| match prompt.index {
        0 => {
            first_verdict = settling_review(prompt);
            Response::text("BLOCKER: it has no test.")
        }
        1 => Response::text(first_verdict.clone()),
        _ => Response::text(settling_review(prompt)),
    });
    for (cycle, status) in [(1, Status::Completed), (2, Status::Completed), (3, Status::Settled)] {
        assert_eq!(submit_candidate(&review, cycle).await.status, status);
    }
    let prompts = rig.site.prompts();
    assert!(prompts.iter().all(|prompt| prompt.chat == prompts[0].chat));
}

#[tokio::test(start_paused = true)]
async fn a_lost_prompt_goes_to_a_successor_chat_once() {
    let (rig, review) = start(|prompt| match prompt.index {
        0 | 2 => Response::text("BLOCKER: it has no test."),
        _ => Response::Lost,
    });
    submit_candidate(&review, 1).await;
    let second = submit_candidate(&review, 2).await;
    assert_eq!((second.status, &*second.binding), (Status::Completed, "b~2"));
    let third = submit_candidate(&review, 3).await;
    assert_eq!(third.error.unwrap().code, Code::Turn(Cause::PromptLost));
    let prompts = rig.site.prompts();
    assert!(prompts[2].chat != prompts[1].chat && prompts[2].text.contains("it has no test"));
    assert_eq!(prompts.len(), 5);
}

#[cfg(unix)]
#[tokio::test]
async fn a_panic_pauses_the_workflow_and_frees_its_binding() {
    let (_rig, review) = start(|_| Response::text("Unused."));
    let project = tempfile::TempDir::with_prefix("project").unwrap();
    let input = json!({
        "binding": "b", "operation_id": "1", "target": "t", "criteria": ["c"],
        "implementer": "claude", "workspace": project.path(), "wait_seconds": 30,
    });
    let workflow =
        call::<crate::requests::convergence::ConvergeUntilSettled>(&review, input).await.unwrap();
    assert_eq!(
        (workflow.status, workflow.error.unwrap().code),
        (Status::Paused, Code::InternalError)
    );
    review.require_free("b").unwrap();
}
