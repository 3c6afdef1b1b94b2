//! Tests what the model leaves out: reasons, shards, transfer, paging, limits, events and shared
//! status.

use serde_json::{Value, json};
use solweb_board::tasks::editing::{Cancel, Create, Prune, Update};
use solweb_board::tasks::leases::{Claim, Release};
use solweb_board::tasks::reading::List;
use solweb_board::tasks::shards::{Fanout, Reduce};
use solweb_board::tasks::transfer::{Export, Import};
use solweb_board::{events, graphs, interrupts, status};

use super::{Bench, each};

#[test]
fn the_board_says_why_a_task_waits() {
    let board = Bench::new();
    board.run::<Import>(json!({"tasks": [
        {"id": "a", "title": "a", "writes": ["src"]},
        {"id": "b", "title": "b", "reads": ["src/main.rs"]},
        {"id": "c", "title": "c", "depends_on": ["a", "d"]},
        {"id": "d", "title": "d", "status": "failed"},
        {"id": "e", "title": "e", "capabilities": ["gpu"]},
    ]}));
    board.claim("a");
    for (task, code, message) in [
        ("a", "unavailable", "It is claimed by w."),
        ("b", "wait_resource", "It needs src/main.rs, where task a writes."),
        ("c", "wait_dependency", "It depends on a, d (failed)."),
        ("e", "missing_capability", "It needs gpu."),
    ] {
        let Value::Object(refusal) = board.run::<Claim>(json!({"worker": "x", "task_id": task}))
        else {
            panic!()
        };
        assert_eq!([&refusal["task"], &refusal["lease"]], [&Value::Null; 2]);
        assert_eq!([&refusal["reason"]["code"], &refusal["reason"]["message"]], [code, message]);
    }
}

#[test]
fn shards_are_gathered_in_their_own_order() {
    let board = Bench::new();
    let shards = json!([{"payload": 1}, {"payload": 2}, {"title": "Last"}]);
    let fanout =
        board.run::<Fanout>(json!({"title": "Sum", "payload": 0, "shards": shards}))["fanout_id"]
            .take();
    board.run::<Create>(json!({"id": "after", "title": "t", "depends_on": [fanout]}));
    let tasks = board.run::<List>(json!({"status": "ready"}))["tasks"].take();
    assert_eq!(each(&tasks, "title"), json!(["Sum (1/3)", "Sum (2/3)", "Last"]));
    assert_eq!(each(&tasks, "payload"), json!([1, 2, 0]));

    board.finish("t3", json!("c"));
    board.finish("t1", json!("a"));
    let partial = board.run::<Reduce>(json!({"fanout_id": fanout}));
    assert_eq!((&partial["complete"], &partial["pending"]), (&json!(false), &json!(1)));
    assert_eq!(board.state("after"), "wait_dependency");
    board.finish("t2", json!("b"));
    let whole = board.run::<Reduce>(json!({"fanout_id": fanout}));
    assert_eq!(
        (&whole["complete"], each(&whole["results"], "result")),
        (&json!(true), json!(["a", "b", "c"]))
    );
    assert_eq!(board.state("after"), "ready");

    let page = |after: &Value| {
        board.run::<Reduce>(json!({"fanout_id": fanout, "after": after, "limit": 1}))
    };
    let first = page(&json!(0));
    assert_eq!(
        [&first["results"][0]["shard"], &page(&first["next"])["results"][0]["shard"]],
        [0, 1]
    );
    let newest = board.run::<List>(json!({"newest_first": true, "after": 0}));
    assert_eq!(newest["tasks"][0]["id"], "after");
}

#[test]
fn an_export_comes_in_again_as_it_was() {
    let board = Bench::new();
    board.add(&["done", "asked", "cancelled", "claimed"]);
    board.run::<Fanout>(
        json!({"title": "f", "role": "tester", "writes": ["x"], "shards": [{}, {}]}),
    );
    board.run::<Update>(json!({"task_id": "asked", "depends_on": ["fanout-1", "done"]}));
    board.finish("done", json!({"n": 0.1}));
    board.run::<interrupts::Create>(
        json!({"task_id": "asked", "question": "Which?", "options": ["A"]}),
    );
    board.run::<Cancel>(json!({"task_id": "cancelled", "reason": "No need."}));
    board.claim("claimed");
    let tasks = board.run::<Export>(json!({}))["tasks"].take();

    let other = Bench::new();
    other.run::<Import>(json!({"tasks": tasks}));
    assert_eq!(other.run::<Export>(json!({}))["tasks"], tasks);
    other.run::<interrupts::Resume>(json!({"interrupt_id": "interrupt-1", "answer": "A"}));
    assert_eq!(other.task("asked")["waiting"]["task_ids"], json!(["t5", "t6"]));
    assert_eq!(other.state("claimed"), "ready");
    assert_eq!(other.run::<Fanout>(json!({"title": "g", "shards": [{}]}))["fanout_id"], "fanout-2");
}

#[test]
fn a_bad_import_names_the_task_and_leaves_nothing() {
    let board = Bench::new();
    for (second, expected) in [
        (json!({"id": "b", "title": "b", "depends_on": ["a"]}), "Invalid: cycle: a, b"),
        (json!({"id": "b", "title": " "}), "Invalid: tasks[1]: A task needs a title"),
        (json!({"id": "c", "title": "c"}), "Invalid: tasks[0]: depends_on names \"b\""),
        (json!({"id": "a", "title": "a"}), "Conflict: tasks[1]: There is a task \"a\""),
        (json!({"title": "b", "fanout_id": "a", "shard": 0}), "Conflict: tasks[1]: The fanout_id"),
    ] {
        board.refuse::<Import>(
            json!({"tasks": [{"id": "a", "title": "a", "depends_on": ["b"]}, second]}),
            expected,
        );
    }
    assert_eq!(board.run::<List>(json!({}))["tasks"], json!([]));
    assert_eq!(board.run::<events::List>(json!({}))["cursor"], 0);
    let mixed = json!({"tasks": [{"title": "no id"}, {"id": "t1", "title": "named"}]});
    assert_eq!(board.run::<Import>(mixed)["task_ids"], json!(["t2", "t1"]));
}

#[test]
fn pages_give_every_task_once_however_they_are_bounded() {
    let board = Bench::new();
    let tasks =
        Vec::from_iter((0..25).map(|n| json!({"title": "t", "description": "x".repeat(n * 100)})));
    let ids = board.run::<Import>(json!({"tasks": tasks}))["task_ids"].take();
    for (limit, max_bytes) in [(7, 1 << 20), (100, 3000), (100, 1), (25, 1 << 20)] {
        let (mut seen, mut after) = (Vec::new(), Value::Null);
        while seen.is_empty() || !after.is_null() {
            let mut page =
                board.run::<List>(json!({"limit": limit, "max_bytes": max_bytes, "after": after}));
            let tasks = page["tasks"].as_array().unwrap();
            assert!(
                tasks.len() == 1
                    || (2..=limit).contains(&tasks.len())
                        && page["tasks"].to_string().len() <= max_bytes + 1
            );
            seen.extend(tasks.iter().map(|task| task["id"].clone()));
            after = page["next"].take();
        }
        assert_eq!(json!(seen), ids);
    }
}

#[test]
fn a_refused_result_leaves_the_lease_alive() {
    let board = Bench::new();
    board.add(&["a"]);
    let lease = board.claim("a");
    let release =
        |result: Value| json!({"task_id": "a", "lease": lease, "status": "done", "result": result});
    let nested = |depth| (0..depth).fold(json!(1), |inner, _| json!([inner]));
    board.refuse::<Release>(release(nested(65)), "Invalid: nested over 64");
    board.refuse::<Release>(release("x".repeat(1 << 20).into()), "Invalid: the limit is 1048576");
    assert_eq!(board.run::<Release>(release(nested(64)))["result"], nested(64));
}

#[test]
fn numbers_come_back_exactly() {
    let board = Bench::new();
    let payload = json!([1.0715660391465826e-75, 0.30000000000000004, u64::MAX, i64::MIN]);
    assert_eq!(board.run::<Create>(json!({"title": "t", "payload": payload}))["payload"], payload);
}

#[test]
fn pruning_spares_what_is_still_needed() {
    let mut board = Bench::new();
    board.add(&["old", "needed", "drawn", "recent"]);
    board.run::<Create>(json!({"id": "open", "title": "t", "depends_on": ["needed"]}));
    board.run::<Fanout>(json!({"title": "f", "shards": [{}, {}]}));
    board.run::<graphs::editing::Create>(json!({"nodes": [{"id": "drawn"}]}));
    ["old", "needed", "drawn", "t6"].into_iter().for_each(|id| board.finish(id, Value::Null));
    board.now += 60_000;
    board.finish("recent", Value::Null);
    assert_eq!(board.run::<Prune>(json!({"older_than_seconds": 30}))["removed"], 1);
    let left = each(&board.run::<List>(json!({}))["tasks"], "id");
    assert_eq!(left, json!(["needed", "drawn", "recent", "open", "t6", "t7"]));
}

#[test]
fn the_log_is_read_from_a_cursor() {
    let board = Bench::new();
    board.add(&["a", "b"]);
    board.finish("a", Value::Null);
    board.run::<events::Append>(json!({"kind": "note", "task_id": "b", "data": "hi"}));
    board.refuse::<events::Append>(json!({"kind": "task.done"}), "Invalid: the board's own");
    for (input, kinds, cursor, more) in [
        (json!({"limit": 2}), json!(["task.created", "task.created"]), 2, true),
        (json!({"after": 2}), json!(["task.claimed", "task.done", "note"]), 5, false),
        (
            json!({"task_id": "a", "latest": true, "limit": 2}),
            json!(["task.claimed", "task.done"]),
            5,
            false,
        ),
        (json!({"after": 4, "kind": "task."}), json!([]), 5, false),
    ] {
        let page = board.run::<events::List>(input);
        assert_eq!(
            json!([each(&page["events"], "kind"), page["cursor"], page["more"]]),
            json!([kinds, cursor, more])
        );
    }
    board.refuse::<events::List>(json!({"after": 6}), "Invalid: ends at cursor 5");
}

#[test]
fn shared_status_can_be_compared_and_set() {
    let board = Bench::new();
    let version = board
        .run::<status::Set>(json!({"key": "a/1", "value": null, "expected_version": 0}))["version"]
        .take();
    board.refuse::<status::Set>(
        json!({"key": "a/1", "value": 2, "expected_version": 0}),
        "Conflict: version 1",
    );
    board.run::<status::Set>(json!({"key": "a/1", "value": 2, "expected_version": version}));
    board.run::<status::Set>(json!({"key": "a%", "value": 3}));
    assert_eq!(
        each(&board.run::<status::List>(json!({"prefix": "a%"}))["entries"], "value"),
        json!([3])
    );
    assert_eq!(board.run::<status::Delete>(json!({"key": "a/1"}))["value"], 2);
    assert_eq!(board.run::<status::Get>(json!({"key": "a/1"}))["version"], 0);
}

#[test]
fn nothing_is_taken_for_something_else_of_the_same_name() {
    let board = Bench::new();
    board.add(&["a"]);
    board.finish("a", Value::Null);
    board.run::<Prune>(json!({}));
    board.add(&["a"]);
    assert_eq!(
        each(&board.run::<events::List>(json!({"task_id": "a"}))["events"], "kind"),
        json!(["task.created"])
    );
    board.run::<Fanout>(json!({"title": "f", "shards": [{}]}));
    board.refuse::<Create>(json!({"id": "fanout-1", "title": "t"}), "Conflict: fan-out");
}

#[test]
fn a_partial_result_outlasts_a_release_without_one() {
    let board = Bench::new();
    board.add(&["a"]);
    for result in [json!("half"), Value::Null] {
        let release =
            json!({"task_id": "a", "lease": board.claim("a"), "status": "ready", "result": result});
        assert_eq!(board.run::<Release>(release)["result"], "half");
    }
}
