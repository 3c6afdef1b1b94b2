//! Tests superstep writes, interrupts, checkpoints and the step cache.

use serde_json::{Value, json};
use solweb_board::supersteps::{Begin, Commit, Fail, Get, Stage};
use solweb_board::tasks::editing::Create;
use solweb_board::tasks::leases::{Heartbeat, Release};
use solweb_board::{checkpoints, graphs, interrupts, resources, status, steps};

use super::{Bench, each};

/// Begins a superstep in which tasks `a` and `b` stage these writes. Returns the input that names
/// the superstep, and the two leases.
fn staged(board: &Bench, writes: [Value; 2]) -> (Value, Vec<String>) {
    board.add(&["a", "b"]);
    let id = board.run::<Begin>(json!({"task_ids": ["a", "b"]}))["id"].take();
    let leases = ["a", "b"].into_iter().zip(writes).map(|(task, writes)| {
        let lease = board.claim(task);
        board.run::<Stage>(json!({"superstep_id": id, "task_id": task, "lease": lease, "result": task, "writes": writes}));
        lease
    });
    (json!({"superstep_id": id}), leases.collect())
}

fn published(board: &Bench) -> Value {
    let values = each(&board.run::<status::List>(json!({}))["entries"], "value");
    json!([board.task("a")["result"], board.task("b")["result"], values])
}

#[test]
fn staged_results_appear_together() {
    let board = Bench::new();
    let (superstep, leases) =
        staged(&board, [json!({"x": 1, "same": 0}), json!({"y": 2, "same": 0})]);
    assert_eq!(published(&board), json!([null, null, []]));
    board.refuse::<Release>(
        json!({"task_id": "a", "lease": leases[0], "status": "done"}),
        "Conflict: superstep",
    );
    let committed = board.run::<Commit>(superstep.clone());
    assert_eq!(published(&board), json!(["a", "b", [0, 1, 2]]));
    assert_eq!(board.run::<Commit>(superstep), committed);
}

#[test]
fn a_failed_superstep_publishes_nothing_and_keeps_its_writes() {
    for (fault, words, attempts) in [
        ("conflict", "different values to \"x\"", 0),
        ("outsider", "changed after the superstep began", 0),
        ("expiry", "let its lease run out", 1),
        ("failure", "It broke.", 1),
    ] {
        let mut board = Bench::new();
        let second = if fault == "conflict" { json!({"x": 2}) } else { json!({"y": 2}) };
        let (superstep, leases) = staged(&board, [json!({"x": 1}), second.clone()]);
        match fault {
            "outsider" => drop(board.run::<status::Set>(json!({"key": "y", "value": 9}))),
            "expiry" => {
                board.run::<Heartbeat>(json!({"task_id": "b", "lease": leases[1], "lease_seconds": 900}));
                board.now += 300_000;
            }
            "failure" => drop(board.run::<Fail>(json!({"superstep_id": "superstep-1", "reason": words, "task_id": "a", "lease": leases[0]}))),
            _ => {}
        }
        board.refuse::<Commit>(superstep.clone(), &format!("SuperstepFailed: {words}"));
        assert_eq!(
            published(&board),
            json!([null, null, Vec::from_iter((fault == "outsider").then_some(9))])
        );
        let kept = board.run::<Get>(superstep);
        assert_eq!(
            json!([kept["status"], each(&kept["staged"], "writes")]),
            json!(["failed", [{"x": 1}, second]])
        );
        assert_eq!([board.state("a"), board.state("b")], ["ready"; 2]);
        assert_eq!([&board.task("a")["attempts"], &board.task("b")["attempts"]], [attempts, 0]);
    }
}

#[test]
fn an_interrupt_frees_the_lease_and_its_answer_reaches_the_next_worker() {
    let board = Bench::new();
    board.add(&["a"]);
    let lease = board.claim("a");
    board.refuse::<interrupts::Create>(
        json!({"task_id": "a", "question": "?"}),
        "Conflict: Without its lease",
    );
    let id =
        board.run::<interrupts::Create>(
            json!({"task_id": "a", "lease": lease, "question": "Which?"}),
        )["id"]
            .take();
    board.refuse::<Heartbeat>(json!({"task_id": "a", "lease": lease}), "StaleLease: blocked");
    assert_eq!(
        each(&board.run::<interrupts::List>(json!({}))["interrupts"], "question"),
        json!(["Which?"])
    );
    let answer = json!({"interrupt_id": id, "answer": {"pick": 2}});
    let task = board.run::<interrupts::Resume>(answer.clone());
    assert_eq!(
        task["answers"],
        json!([{"interrupt_id": id, "question": "Which?", "answer": {"pick": 2}}])
    );
    board.refuse::<interrupts::Resume>(answer, "NotFound: is open");
}

#[test]
fn a_restore_branches_the_lineage_and_keeps_the_history() {
    let board = Bench::new();
    let save = |label: &str| {
        board.run::<status::Set>(json!({"key": "at", "value": label}));
        json!({"checkpoint_id": board.run::<checkpoints::Create>(json!({"label": label}))["id"]})
    };
    let lineage = |of: Value| each(&board.run::<checkpoints::Lineage>(of)["checkpoints"], "label");
    board.run::<Create>(json!({"id": "12", "title": "\u{0}\"é", "payload": {"a": ["1", 1]}}));
    board.run::<graphs::editing::Create>(json!({"id": "g"}));
    let (task, root) = (board.task("12"), save("root"));
    board.finish("12", json!(1));
    let left = save("left");
    board.run::<checkpoints::Restore>(root);
    assert_eq!(board.task("12"), task);
    assert_eq!(board.run::<status::Get>(json!({"key": "at"}))["value"], "root");
    board.refuse::<graphs::editing::Delete>(
        json!({"graph_id": "g", "expected_revision": 1}),
        "Conflict: revision 2",
    );
    save("right");
    assert_eq!(lineage(json!({})), json!(["right", "root"]));
    assert_eq!(lineage(left.clone()), json!(["left", "root"]));
    board.run::<checkpoints::Restore>(left.clone());
    assert_eq!(board.state("12"), "done");

    (0..49).for_each(|_| drop(save("more")));
    assert_eq!(lineage(json!({})).as_array().unwrap().len(), 51);
    board.refuse::<checkpoints::Restore>(left, "Conflict: taken the room");
}

#[test]
fn a_step_is_not_shared_between_projects() {
    let board = Bench::new();
    for id in ["a", "b"] {
        let project = std::env::temp_dir().join(id);
        board.run::<Create>(json!({"id": id, "title": id, "reads": ["src"], "project": project}));
        let acquire = json!({"task_id": id, "lease": board.claim(id), "step": "test"});
        assert_eq!(board.run::<steps::Acquire>(acquire)["action"], "execute");
    }
}

#[test]
fn a_step_is_executed_awaited_resumed_and_reused() {
    let board = Bench::new();
    for id in ["a", "b", "c"] {
        board.run::<Create>(json!({"id": id, "title": id, "reads": ["src"]}));
    }
    let [a, b, c] = ["a", "b", "c"].map(|id| json!({"task_id": id, "lease": board.claim(id)}));
    let with = |holder: &Value, mut input: Value| {
        input.as_object_mut().unwrap().extend(holder.as_object().unwrap().clone());
        input
    };
    let acquire = |holder| board.run::<steps::Acquire>(with(holder, json!({"step": "build"})));
    let first = acquire(&a);
    let fingerprint = &first["fingerprint"];
    assert_eq!([&first["action"], &acquire(&b)["action"]], ["execute", "wait"]);
    board.refuse::<steps::Complete>(
        with(&b, json!({"fingerprint": fingerprint})),
        "Conflict: not running",
    );
    board.run::<steps::Heartbeat>(with(
        &a,
        json!({"fingerprint": fingerprint, "progress": {"at": 5}}),
    ));
    board.run::<Release>(with(&a, json!({"status": "failed"})));

    let resumed = acquire(&b);
    assert_eq!(json!([resumed["action"], resumed["progress"]]), json!(["resume", {"at": 5}]));
    board.refuse::<steps::Complete>(
        with(&a, json!({"fingerprint": fingerprint})),
        "StaleLease: ready",
    );
    board.run::<steps::Complete>(with(&b, json!({"fingerprint": fingerprint, "result": null})));
    assert_eq!(acquire(&c)["action"], "reuse");
    board.run::<resources::Touch>(json!({"resources": ["src/a.rs"]}));
    assert_eq!(acquire(&c)["action"], "execute");
}

#[test]
fn a_fingerprint_covers_inputs_payload_and_what_is_read() {
    let board = Bench::new();
    board.run::<Create>(json!({"id": "a", "title": "t", "reads": ["src/lib"]}));
    board.run::<Create>(json!({"id": "b", "title": "t", "reads": ["src/lib"], "payload": 1}));
    let of = |task: &str, inputs: &str| {
        let inputs: Value = inputs.parse().unwrap();
        board.run::<steps::Fingerprint>(json!({"task_id": task, "step": "s", "inputs": inputs}))["fingerprint"].take()
    };
    assert_eq!(of("a", r#"{"x": 1, "y": 2}"#), of("a", r#"{"y": 2, "x": 1}"#));
    assert_ne!(of("a", "1"), of("a", "2"));
    assert_ne!(of("a", "1"), of("b", "1"));
    for (written, matters) in
        [("src/library", false), ("src/lib/x.rs", true), ("src", true), ("docs", false)]
    {
        let before = of("a", "1");
        board.run::<Create>(json!({"id": written, "title": "t", "writes": [written]}));
        board.finish(written, Value::Null);
        assert_eq!(of("a", "1") != before, matters, "{written}");
    }
}

#[test]
fn two_supersteps_cannot_wait_for_each_other() {
    let board = Bench::new();
    for (id, path) in [("a", "x"), ("b", "y"), ("c", "y"), ("d", "x")] {
        board.run::<Create>(json!({"id": id, "title": id, "writes": [path]}));
    }
    board.run::<Begin>(json!({"task_ids": ["a", "b"]}));
    board.refuse::<Begin>(json!({"task_ids": ["c", "d"]}), "Conflict: another superstep");
}

#[test]
fn a_heartbeat_that_came_in_time_counts_however_long_it_waited() {
    let board = Bench::new();
    board.add(&["a"]);
    let heartbeat =
        Heartbeat { task_id: "a".into(), lease: board.claim("a").into(), lease_seconds: None };
    let late = |db: &rusqlite::Transaction| {
        solweb_board::Transaction::open(db, board.now + 400_000, board.now + 1)?.perform(heartbeat)
    };
    board.store.try_durably(late).unwrap();
}
