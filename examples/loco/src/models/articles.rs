use sea_orm::entity::prelude::*;

use super::_entities::articles::ActiveModel;

impl ActiveModelBehavior for ActiveModel {}
