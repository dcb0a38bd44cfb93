# Makes Varnish keep public pages, and ask the application whether its copy is current before each use.

sub vcl_hit {
    # This request waited for another's fetch, which may have begun before the last write.
    if (obj.http.Cache-Control == "public, no-cache") {
        return (pass);
    }
}

sub vcl_backend_response {
    if (!bereq.uncacheable && beresp.http.Cache-Control == "public, no-cache" && beresp.http.ETag
        && !beresp.http.Set-Cookie && beresp.http.Vary != "*") {
        # Varnish never revalidates a page whose ttl is zero.
        set beresp.ttl = 0.001ms;
        set beresp.grace = 0s;
        set beresp.keep = 1h;
        return (deliver);
    }
}
