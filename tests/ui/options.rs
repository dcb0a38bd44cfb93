use cached_model::cached;

#[cached(ttl = "1 huor")]
fn bad_ttl() -> u8 {
    1
}

#[cached(ttl = 60)]
fn ttl_without_a_unit() -> u8 {
    1
}

#[cached(expires = "1h")]
fn unknown_option() -> u8 {
    1
}

#[cached(skip(loger))]
fn unknown_argument(logger: &std::fs::File) -> bool {
    logger.metadata().is_ok()
}

#[cached(key = "updated_at")]
fn key_without_self() -> u8 {
    1
}

#[cached]
fn borrowed_value(text: &str) -> &str {
    text
}

#[cached]
fn no_value() {}

fn main() {
    bad_ttl();
    bad_ttl_cache().forget();
    unknown_option();
}
