use std::path::Path;

use async_trait::async_trait;
use loco_rs::app::Hooks;
use loco_rs::bgworker::Queue;
use loco_rs::boot::{BootResult, StartMode, create_app};
use loco_rs::config::Config;
use loco_rs::controller::AppRoutes;
use loco_rs::environment::Environment;
use loco_rs::prelude::*;
use loco_rs::task::Tasks;

use crate::migration::Migrator;
use crate::models::_entities::{articles, users};
use crate::{caching, controllers, tasks};

pub struct App;

#[async_trait]
impl Hooks for App {
    fn app_name() -> &'static str {
        env!("CARGO_CRATE_NAME")
    }

    async fn boot(mode: StartMode, environment: &Environment, config: Config) -> Result<BootResult> {
        create_app::<Self, Migrator>(mode, environment, config).await
    }

    /// Unlike `after_context`, this runs after the migrations.
    async fn before_run(ctx: &AppContext) -> Result<()> {
        cached_model::triggers::install(&ctx.db).await.map_err(Error::wrap)?;
        ctx.shared_store.insert(caching::attach(ctx).await?);
        Ok(())
    }

    fn routes(_ctx: &AppContext) -> AppRoutes {
        AppRoutes::with_default_routes().add_route(controllers::routes())
    }

    async fn connect_workers(_ctx: &AppContext, _queue: &Queue) -> Result<()> {
        Ok(())
    }

    fn register_tasks(all: &mut Tasks) {
        all.register(tasks::PregenerateWords);
    }

    async fn truncate(ctx: &AppContext) -> Result<()> {
        loco_rs::db::truncate_table(&ctx.db, articles::Entity).await?;
        Ok(loco_rs::db::truncate_table(&ctx.db, users::Entity).await?)
    }

    async fn seed(_ctx: &AppContext, _base: &Path) -> Result<()> {
        Ok(())
    }
}
