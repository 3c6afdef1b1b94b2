//! Operations that show and repair the model policy.

use solweb_wire::Place;

use crate::{ModelPolicy, Request, Result, Review};

input! { []
    /// Show the reviewing model and effort, any drop from them, and the messages spent. Needs no
    /// browser.
    pub struct GetModelPolicy {}
}

input! { []
    /// Set the picker to its strongest model and effort, and read that back. Sends nothing.
    pub struct EnsureModelPolicy {
        /// Accept what is available now as the baseline, such as after a plan change.
        #[serde(default)]
        pub accept_drop: bool,
    }
}

impl Request for GetModelPolicy {
    const NAME: &str = "get_model_policy";
    const IS_READ_ONLY: bool = true;
    type Output = ModelPolicy;

    async fn run(self, review: &Review) -> Result<ModelPolicy> {
        review.model_policy()
    }
}

impl Request for EnsureModelPolicy {
    const NAME: &str = "ensure_model_policy";
    type Output = ModelPolicy;

    async fn run(self, review: &Review) -> Result<ModelPolicy> {
        let place = Place { start: review.environment.start.clone(), ..Place::default() };
        let sight = review.chat.look(place, true).await?;
        let mut standard = review.repository.standard()?;
        standard.models = sight.models;
        match sight.highest {
            Some(highest) if Some(highest) < standard.effort && !self.accept_drop => {
                standard.episode = Some(format!("The effort has dropped to {highest}."));
            }
            highest => (standard.effort, standard.episode) = (highest, None),
        }
        review.repository.put_standard(&standard)?;
        review.model_policy()
    }
}
