//! Saying what a chat's page shows. This never types or sends.

use solweb_wire::profile::Profile;
use solweb_wire::{Cause, Fault, Pick, Place, Sight};

use crate::dom::ElementExt;
use crate::notices::Notices;
use crate::page::{Page, refuse_unloaded};
use crate::picker::Picker;
use crate::sides;
use crate::wake::Wake;

const EXCERPT_CHARS: usize = 300;
const MOST_LABELS: usize = 30;

pub async fn run(profile: &Profile, place: &Place, repair: bool) -> Result<Sight, Fault> {
    let wake = Wake::new();
    let loaded = wake.until(profile.site.load_limit_ms.into(), || {
        refuse_unloaded(profile, place)?;
        let is_drawn = |page: &Page| match place.url {
            Some(_) => !page.prompts().is_empty() || Notices::on(*page).closure().is_some(),
            None => page.in_form(&page.generation.editor).is_some(),
        };
        Ok(Page::detect(profile)?.filter(|page| is_drawn(page) && !sides::is_reading()))
    });
    let page = loaded
        .await?
        .ok_or_else(|| Cause::PageUnknown.because("The page never showed the chat."))?;
    let excerpt = |text: &str| text.trim().chars().take(EXCERPT_CHARS).collect::<String>();
    let (prompts, notices): (Vec<_>, _) =
        (page.prompts().into_iter().map(|it| it.id).collect(), Notices::on(page));
    let bubble = page.all(&page.generation.prompt_text).pop();
    let mut sight = Sight {
        last_prompt: bubble
            .map(|it| excerpt(&it.words_outside(&profile.content.skip)))
            .unwrap_or_default(),
        is_generating: page.resting(prompts.last().map(String::as_str)).is_none(),
        closure: notices.closure(),
        labels: notices.texts.iter().take(MOST_LABELS).map(|text| excerpt(text)).collect(),
        prompts,
        ..Sight::default()
    };
    if repair {
        let picker = Picker { page, wake: &wake };
        picker.choose_chat().await?;
        let (models, highest) = picker.choose_strongest().await?;
        picker.choose(Pick::Current, highest).await?;
        (sight.models, sight.highest) = (models, Some(highest));
    }
    Ok(sight)
}
