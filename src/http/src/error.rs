//! The codes of this crate's errors.

warchain_common::error_codes! {
    /// Why the HTTP server refused a request, or did not start.
    HttpError {
        /// The request's method, parameters, headers or body cannot be used.
        InvalidRequest = "invalid-http-request": Refused,
        /// The route needs the repository's token, and the request has none or a wrong one.
        TokenRequired = "token-required": Refused,
        /// The request names an unknown host, or comes from a page that may not make it.
        ForbiddenOrigin = "forbidden-origin": Refused,
        /// The server has no route with this path.
        NoSuchRoute = "no-such-route": NotFound,
        /// The server does not have what the request names.
        NotFound = "not-found": NotFound,
        /// The page was archived, but neither this node nor its peers can give it now.
        CaptureUnavailable = "capture-unavailable": NotFound,
        /// The server is busy or is stopping. Try again later.
        ServerUnavailable = "server-unavailable": Refused,
        /// The server's disk has no room, or the server failed for a reason that its log gives.
        ServerFailed = "server-failed": Refused,
        /// A capture's body is not as long as the capture says.
        WrongBodyLength = "wrong-body-length": Unproven,
        /// The server cannot use one of its addresses or URLs, or its token's file.
        InvalidSettings = "invalid-http-settings": Refused,
    }
}
