use solweb_wire::{Body, Effort};

use super::*;
use crate::Ask;

const SETTINGS: Settings = Settings { parallel: 2, send_gap_ms: 0, max_tabs: 2 };

/// Drives an engine, and tells what it does in a few words.
struct Bench {
    engine: Engine,
    now: Millis,
}

impl Bench {
    fn new(settings: Settings) -> Self {
        let mut engine = Engine::new(settings, Vec::new());
        engine.connect(BrowserState::default());
        Self { engine, now: 0 }
    }

    /// With turn 1 sent into the conversation "a", which has an address.
    fn with_sent_turn() -> Self {
        let mut bench = Self::new(SETTINGS);
        bench.ask(1, "a");
        bench.report(1, Event::Prepared);
        bench.report(1, Event::Located { url: format!("{SITE}c/a") });
        bench
    }

    fn ask(&mut self, id: TurnId, name: &str) -> String {
        let conversation = ConversationId(name.into());
        let ask = Ask { conversation, prompt: "hi".into(), effort: Effort::High, live: true };
        self.engine.add(Turn::queued(id, ask), Place::default());
        self.after(0)
    }

    fn report(&mut self, id: TurnId, event: Event) -> String {
        self.hear(ToHost::Report(Report { ticket: self.engine.turns[&id].ticket(), event }))
    }

    fn hear(&mut self, message: ToHost) -> String {
        self.engine.hear(message, self.now);
        self.after(0)
    }

    fn answer(&mut self, id: TurnId) -> String {
        self.report(id, Event::Prepared);
        let body = Body::Markdown("hello".into());
        self.report(id, Event::Finished(Reply { body, model: None, used_sandbox: false }))
    }

    fn at_next_deadline(&mut self) -> (Millis, String) {
        let wait = self.engine.next_deadline(self.now).unwrap() - self.now;
        (wait, self.after(wait))
    }

    fn after(&mut self, wait: Millis) -> String {
        self.now += wait;
        let words = self.engine.advance(self.now).into_iter().filter_map(|effect| match effect {
            Effect::Tell(ToBrowser::Order { order, reload, .. }) => {
                let verb = match order.action {
                    Action::Prepare { .. } => "prepare",
                    Action::Capture { .. } => "capture",
                    Action::Send { .. } => panic!("a send must be recorded first"),
                };
                Some(format!(
                    "{}{verb} {}",
                    if reload { "reload and " } else { "" },
                    order.ticket.turn
                ))
            }
            Effect::Tell(ToBrowser::Release(conversation)) => {
                Some(format!("release {}", conversation.0))
            }
            Effect::Send(ticket, _) => Some(format!("send {}", ticket.turn)),
            Effect::Text(_, text) => Some(text),
            Effect::End { turn, outcome: Ok(_), .. } => Some(format!("answer {turn}")),
            Effect::End { turn, outcome: Err(failure), .. } => {
                let sent = if failure.may_have_been_sent { "sent" } else { "unsent" };
                Some(format!("fail {turn} {sent} {}", failure.fault.cause.code()))
            }
            _ => None,
        });
        words.collect::<Vec<_>>().join(", ")
    }
}

#[test]
fn turns_start_in_order_up_to_the_limit_and_one_to_a_conversation() {
    let mut bench = Bench::new(Settings { max_tabs: 9, ..SETTINGS });
    assert_eq!(bench.ask(1, "a"), "prepare 1");
    assert_eq!(bench.ask(2, "a"), "");
    assert_eq!(bench.ask(3, "b"), "prepare 3");
    assert_eq!(bench.ask(4, "c"), "");
    assert_eq!(bench.ask(5, "d"), "");
    assert_eq!(bench.answer(3), "answer 3, prepare 4");
    assert_eq!(bench.answer(1), "answer 1, prepare 2");
}

#[test]
fn sends_keep_their_distance() {
    let mut bench = Bench::new(Settings { send_gap_ms: 2_000, ..SETTINGS });
    bench.ask(1, "a");
    bench.ask(2, "b");
    assert_eq!(bench.report(2, Event::Prepared), "send 2");
    assert_eq!(bench.report(1, Event::Prepared), "");
    assert_eq!(bench.at_next_deadline(), (2_000, "send 1".into()));
}

#[test]
fn the_longest_idle_tab_makes_room_and_a_busy_one_never_does() {
    let mut bench = Bench::with_sent_turn();
    bench.ask(2, "b");
    bench.answer(2);
    assert_eq!(bench.ask(3, "c"), "release b, prepare 3");
}

#[test]
fn a_pause_holds_sends_back() {
    let mut bench = Bench::new(SETTINGS);
    bench.ask(1, "a");
    bench.hear(ToHost::Paused(true));
    assert_eq!(bench.report(1, Event::Prepared) + &bench.ask(2, "b"), "");
    assert_eq!(bench.hear(ToHost::Paused(false)), "prepare 2, send 1");
}

#[test]
fn what_may_have_been_sent_is_only_read() {
    let mut bench = Bench::with_sent_turn();
    let a = || ConversationId("a".into());
    assert_eq!(bench.hear(ToHost::PageLost(a())), "reload and capture 1");
    bench.engine.disconnect(bench.now);
    assert_eq!(bench.after(60_000), "");
    bench.engine.connect(BrowserState { tabs: vec![a()], paused: false });
    assert_eq!(bench.after(0), "capture 1");
    assert_eq!(bench.at_next_deadline(), (STALL_LIMIT, "reload and capture 1".into()));
    assert_eq!(bench.after(turn::BUDGET), "release a, fail 1 sent reply_stalled");
}

#[test]
fn a_new_chat_lost_before_it_has_an_address_is_unknown() {
    let mut bench = Bench::new(SETTINGS);
    bench.ask(1, "a");
    bench.report(1, Event::Prepared);
    assert_eq!(bench.hear(ToHost::TabGone(ConversationId("a".into()))), "fail 1 sent send_unknown");
}

#[test]
fn what_was_provably_not_sent_is_tried_three_times() {
    let mut bench = Bench::with_sent_turn();
    let first = bench.engine.turns[&1].ticket();
    let not_sent = || Event::NotSent(Cause::PromptAltered.because("Changed."));
    bench.report(1, not_sent());
    assert_eq!(bench.at_next_deadline(), (250, "reload and prepare 1".into()));
    assert_eq!(bench.hear(ToHost::Report(Report { ticket: first, event: Event::Prepared })), "");
    bench.report(1, not_sent());
    assert_eq!(bench.at_next_deadline(), (500, "reload and prepare 1".into()));
    assert_eq!(bench.report(1, not_sent()), "release a, fail 1 unsent prompt_altered");
}

#[test]
fn a_missing_browser_fails_a_queued_turn_with_the_reason() {
    let mut bench = Bench { engine: Engine::new(SETTINGS, Vec::new()), now: 0 };
    bench.ask(1, "a");
    assert_eq!(bench.at_next_deadline(), (BROWSER_GRACE, "fail 1 unsent no_browser".into()));
    bench.engine.note_refusal(Cause::VersionMismatch.because("Old."));
    assert_eq!(bench.ask(2, "a"), "fail 2 unsent version_mismatch");
}

#[test]
fn live_text_is_passed_on_without_gap_or_repeat() {
    let mut bench = Bench::with_sent_turn();
    let mut text = |from, text: &str| bench.report(1, Event::Text { from, text: text.into() });
    assert_eq!([text(0, "ab"), text(0, "ab"), text(2, "c"), text(9, "z")], ["ab", "", "c", ""]);
}
