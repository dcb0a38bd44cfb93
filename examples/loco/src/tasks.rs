use async_trait::async_trait;
use cached_model::Pregenerate;
use loco_rs::prelude::*;

use crate::caching;
use crate::models::_entities::users;

pub struct PregenerateWords;

#[async_trait]
impl Task for PregenerateWords {
    fn task(&self) -> TaskInfo {
        TaskInfo { name: "pregenerate".into(), detail: "Count every user's words before anyone asks".into() }
    }

    async fn run(&self, ctx: &AppContext, _vars: &task::Vars) -> Result<()> {
        // Loco does not call `before_run` for a task.
        let db = &caching::attach(ctx).await?;
        let job = Pregenerate::new("words", db, users::Entity::find());
        let summary = job.run(|user| async move { user.words_written(db).await }).await.map_err(Error::wrap)?;
        if summary.is_success() { Ok(()) } else { Err(Error::Message(format!("{summary:?}"))) }
    }
}
