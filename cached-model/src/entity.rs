//! What the macros declare about entities, gathered from the whole program.

use std::any::TypeId;
use std::sync::LazyLock;

use sea_orm::sea_query::ColumnType;
use sea_orm::{
    ColumnTrait, EntityTrait, IdenStatic, Identity, Iterable, ModelTrait, PrimaryKeyToColumn, RelationDef, Value,
};

use crate::key::KeyWriter;

/// A model whose table is watched. `#[derive(CachedModel)]` and [`watch!`](crate::watch) implement it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not derive `CachedModel`",
    label = "a cached method needs a watched model",
    note = "add `#[derive(CachedModel)]` to the model, or list its entity in `cached_model::watch!`"
)]
pub trait Record: Sync {
    #[doc(hidden)]
    fn __table(&self) -> TableName;
    #[doc(hidden)]
    fn __primary_key(&self) -> Vec<Value>;
    #[doc(hidden)]
    fn __write_primary_key(&self, key: &mut KeyWriter) {
        self.__primary_key().iter().for_each(|value| key.value(value));
    }
    #[doc(hidden)]
    fn __write_fields(&self, key: &mut KeyWriter);
}

#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableName {
    pub(crate) schema: Option<String>,
    pub(crate) name: &'static str,
}

#[doc(hidden)]
pub fn table_of<E: EntityTrait>() -> TableName {
    let entity = E::default();
    TableName { schema: entity.schema_name().map(String::from), name: entity.table_name() }
}

#[doc(hidden)]
pub fn primary_key_of<M: ModelTrait>(model: &M) -> Vec<Value> {
    <M::Entity as EntityTrait>::PrimaryKey::iter().map(|key| model.get(key.into_column())).collect()
}

/// The writes to a child that touch its parent.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Events {
    pub insert: bool,
    pub update: bool,
    pub delete: bool,
}

pub(crate) struct EntityDescription {
    pub table: TableName,
    pub is_watched: bool,
    pub columns: Vec<(&'static str, ColumnType)>,
    pub primary_key: Vec<&'static str>,
    /// The columns that its relations join on.
    pub joined: Vec<String>,
    pub updated_at: Option<&'static str>,
    /// The column that `#[cached_model(timestamps)]` keeps.
    pub stamped: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum LinkEffect<Column> {
    /// Without a column, the version is kept in the ledger alone.
    Touch(Option<Column>, Events),
    Count(Column),
}

#[derive(PartialEq)]
pub(crate) struct LinkDescription {
    pub child: TableName,
    pub parent: TableName,
    pub from: Vec<String>,
    pub to: Vec<String>,
    pub effect: LinkEffect<&'static str>,
}

/// A relation with `#[counter_cache(store)]`.
pub(crate) struct StoredCount {
    /// The child's `Relation` enum.
    pub relations: TypeId,
    pub child: TableName,
    pub from: Vec<String>,
}

#[doc(hidden)]
#[derive(Default)]
pub struct Registry {
    pub(crate) entities: Vec<EntityDescription>,
    pub(crate) links: Vec<LinkDescription>,
    pub(crate) stored_counts: Vec<StoredCount>,
    /// What only the running program can find wrong. `attach` reports the first.
    pub(crate) mistakes: Vec<String>,
}

#[doc(hidden)]
pub struct Declaration(pub fn(&mut Registry));

inventory::collect!(Declaration);

pub(crate) static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
    let mut registry = Registry::default();
    inventory::iter::<Declaration>().for_each(|declaration| declaration.0(&mut registry));
    registry
});

impl Registry {
    pub fn watch<E: EntityTrait>(&mut self) {
        self.describe::<E>().is_watched = true;
    }

    pub fn stamp<E: EntityTrait>(&mut self, column: E::Column) {
        self.describe::<E>().stamped = Some(column.as_str());
    }

    pub fn touch<C: EntityTrait, P: EntityTrait>(
        &mut self,
        relation: &RelationDef,
        column: Option<P::Column>,
        events: Events,
    ) {
        let column = column.map(|column| column.as_str()).or(self.describe::<P>().updated_at);
        self.link::<C, P>(relation, LinkEffect::Touch(column, events));
    }

    pub fn count<C: EntityTrait, P: EntityTrait>(&mut self, relation: &RelationDef, column: P::Column) {
        self.link::<C, P>(relation, LinkEffect::Count(column.as_str()));
    }

    pub fn count_in_store<C: EntityTrait, P: EntityTrait>(&mut self, relation: &RelationDef) {
        self.watch::<C>();
        let (relations, child) = (TypeId::of::<C::Relation>(), table_of::<C>());
        self.check(&child, &table_of::<P>(), relation, true);
        self.stored_counts.push(StoredCount { relations, child, from: names(&relation.from_col) });
    }

    fn link<C: EntityTrait, P: EntityTrait>(&mut self, relation: &RelationDef, effect: LinkEffect<&'static str>) {
        self.watch::<C>();
        self.describe::<P>();
        self.add_link(table_of::<C>(), table_of::<P>(), relation, effect);
    }

    fn add_link(
        &mut self,
        child: TableName,
        parent: TableName,
        relation: &RelationDef,
        effect: LinkEffect<&'static str>,
    ) {
        self.check(&child, &parent, relation, matches!(effect, LinkEffect::Count(_)));
        let link =
            LinkDescription { child, parent, from: names(&relation.from_col), to: names(&relation.to_col), effect };
        // Two entities on one table must not count a row twice.
        if !self.links.contains(&link) {
            self.links.push(link);
        }
    }

    fn check(&mut self, child: &TableName, parent: &TableName, relation: &RelationDef, is_counted: bool) {
        let mistake = if relation.is_owner {
            Some("is not a `belongs_to`: declare the touch or counter on the child's side".to_owned())
        } else if relation.to_tbl.sea_orm_table().to_string() != parent.name {
            Some(format!("leads to `{}`: name that entity as the parent", relation.to_tbl.sea_orm_table()))
        } else if relation.on_condition.is_some() && is_counted {
            Some("has an `on_condition`, which a counter cache cannot follow: remove one of them".to_owned())
        } else {
            None
        };
        self.mistakes
            .extend(mistake.map(|why| format!("the relation from `{}` to `{}` {why}", child.name, parent.name)));
    }

    fn describe<E: EntityTrait>(&mut self) -> &mut EntityDescription {
        let is_updated_at =
            |column: &E::Column| column.as_str() == "updated_at" || format!("{column:?}") == "UpdatedAt";
        self.merge(EntityDescription {
            table: table_of::<E>(),
            is_watched: false,
            columns: E::Column::iter()
                .map(|column| (column.as_str(), column.def().get_column_type().clone()))
                .collect(),
            primary_key: E::PrimaryKey::iter().map(|key| key.into_column().as_str()).collect(),
            joined: E::Relation::iter()
                .flat_map(|relation| names(&sea_orm::RelationTrait::def(&relation).from_col))
                .collect(),
            updated_at: E::Column::iter().find(is_updated_at).map(|column| column.as_str()),
            stamped: None,
        })
    }

    fn merge(&mut self, entity: EntityDescription) -> &mut EntityDescription {
        let Some(index) = self.entities.iter().position(|known| known.table == entity.table) else {
            return self.entities.push_mut(entity);
        };
        let known = &mut self.entities[index];
        for column in entity.columns {
            if known.columns.iter().all(|(name, _)| *name != column.0) {
                known.columns.push(column);
            }
        }
        known.joined.extend(entity.joined);
        known.updated_at = known.updated_at.or(entity.updated_at);
        known
    }
}

pub(crate) fn names(columns: &Identity) -> Vec<String> {
    columns.iter().map(ToString::to_string).collect()
}
