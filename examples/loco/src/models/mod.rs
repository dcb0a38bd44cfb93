pub mod _entities;
mod articles;
mod users;
