//! Waits for the page to change. A hidden tab throttles timers and draws no frames, but it delivers
//! mutations and events at once, so timers serve only as deadlines.

use std::cell::Cell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Poll, Waker};

use gloo_events::{EventListener, EventListenerOptions};
use gloo_timers::callback::Timeout;
use solweb_wire::Fault;
use wasm_bindgen::prelude::*;
use web_sys::{EventTarget, MessageChannel, MutationObserver, MutationObserverInit};

use crate::dom;

thread_local! {
    static WAKE_AT: Cell<Option<f64>> = const { Cell::new(None) };
}

/// Ends the next wait for a change by `deadline_ms` at the latest.
pub fn wake_at(deadline_ms: f64) {
    WAKE_AT.set(Some(WAKE_AT.get().map_or(deadline_ms, |other| other.min(deadline_ms))));
}

#[derive(Clone, Default)]
pub struct Notifier(Rc<(Cell<bool>, Cell<Option<Waker>>)>);

impl Notifier {
    pub fn ring(&self) {
        self.0.0.set(true);
        self.0.1.take().into_iter().for_each(Waker::wake);
    }

    async fn rung(&self) {
        poll_fn(|context| {
            self.0.1.set(Some(context.waker().clone()));
            if self.0.0.take() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}

/// Watches the page until it is dropped.
pub struct ChangeWatcher {
    notifier: Notifier,
    observer: MutationObserver,
    _on_mutation: Closure<dyn Fn()>,
    /// Timers notify through this channel, because a hidden tab runs chained timers only once a
    /// minute.
    channel: MessageChannel,
    _listeners: [EventListener; 5],
}

impl ChangeWatcher {
    pub fn new() -> Self {
        let notifier = Notifier::default();
        let ringer = || {
            let notifier = notifier.clone();
            move || notifier.ring()
        };
        let on_mutation = Closure::<dyn Fn()>::new(ringer());
        let observer = MutationObserver::new(on_mutation.as_ref().unchecked_ref()).unwrap_throw();
        observe(&observer);

        let listen = |target: &EventTarget, kind| {
            let ring = ringer();
            let options = EventListenerOptions::run_in_capture_phase();
            EventListener::new_with_options(target, kind, options, move |_| ring())
        };
        let navigation = js_sys::Reflect::get(&dom::window(), &"navigation".into()).unwrap_throw();
        let channel = MessageChannel::new().unwrap_throw();
        channel.port1().start();
        let listeners = [
            listen(&channel.port1(), "message"),
            listen(navigation.unchecked_ref(), "currententrychange"),
            listen(&dom::document(), "visibilitychange"),
            // This fires when an image has loaded.
            listen(&dom::document(), "load"),
            listen(&dom::document(), crate::observed_responses::EVENT),
        ];
        Self { notifier, observer, _on_mutation: on_mutation, channel, _listeners: listeners }
    }

    /// Does `work` without watching, since the browser would make a record for each line of a long
    /// prompt. The caller must look at the page afterwards.
    pub async fn ignoring<T>(&self, work: impl Future<Output = T>) -> T {
        self.observer.disconnect();
        let value = work.await;
        observe(&self.observer);
        value
    }

    pub fn notifier(&self) -> Notifier {
        self.notifier.clone()
    }

    /// Waits until something may have changed, or until `deadline_ms` at the latest.
    pub async fn changed(&self, deadline_ms: Option<f64>) {
        let deadline_ms = deadline_ms.into_iter().chain(WAKE_AT.take()).reduce(f64::min);
        let _timer = deadline_ms.map(|deadline| {
            let port = self.channel.port2();
            let ring = move || port.post_message(&JsValue::NULL).unwrap_throw();
            Timeout::new((deadline - dom::now_ms()).max(0.0) as u32 + 1, ring)
        });
        self.notifier.rung().await;
    }

    /// Calls `find` after each change until it finds something. Returns `None` after `limit_ms`.
    pub async fn until<T>(
        &self,
        limit_ms: f64,
        mut find: impl FnMut() -> Result<Option<T>, Fault>,
    ) -> Result<Option<T>, Fault> {
        let deadline = dom::now_ms() + limit_ms;
        loop {
            let found = find()?;
            if found.is_some() || dom::now_ms() >= deadline {
                return Ok(found);
            }
            self.changed(Some(deadline)).await;
        }
    }
}

impl Drop for ChangeWatcher {
    fn drop(&mut self) {
        self.observer.disconnect();
        self.channel.port1().close();
    }
}

fn observe(observer: &MutationObserver) {
    let options = MutationObserverInit::new();
    options.set_subtree(true);
    options.set_child_list(true);
    options.set_attributes(true);
    options.set_character_data(true);
    observer.observe_with_options(&dom::document(), &options).unwrap_throw();
}
