//! Receives what `tap.js` copies from the page's own requests.

use std::cell::RefCell;
use std::rc::Rc;

use gloo_events::EventListener;
use solweb_wire::profile;
use wasm_bindgen::{JsCast, UnwrapThrowExt};
use web_sys::{CustomEvent, CustomEventInit};

use crate::dom;
use crate::stream::Signal;
use crate::wake::Bell;

/// The tap is armed until this is dropped.
pub struct Tap {
    signals: Rc<RefCell<Vec<Signal>>>,
    _listener: EventListener,
}

impl Tap {
    pub fn arm(stream: &profile::Stream, bell: Bell) -> Self {
        let signals = Rc::<RefCell<Vec<Signal>>>::default();
        let queue = signals.clone();
        let listener = EventListener::new(&dom::document(), "solweb-tap", move |event| {
            let detail = event.unchecked_ref::<CustomEvent>().detail().as_string();
            queue.borrow_mut().extend(detail.and_then(|json| serde_json::from_str(&json).ok()));
            bell.ring();
        });
        set_paths(&solweb_wire::encode(&[&stream.send_paths[..], &stream.resume_paths].concat()));
        Self { signals, _listener: listener }
    }

    pub fn drain(&self) -> Vec<Signal> {
        self.signals.take()
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        set_paths("null");
    }
}

fn set_paths(json: &str) {
    let init = CustomEventInit::new();
    init.set_detail(&json.into());
    let event = CustomEvent::new_with_event_init_dict("solweb-arm", &init).unwrap_throw();
    drop(dom::document().dispatch_event(&event));
}
