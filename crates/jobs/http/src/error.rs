//! A diagnostic as an answer.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use stoker_diagnostic::{Diagnostic, Kind};
use stoker_model::api::ErrorBody;
use stoker_model::secrets::mask;

/// What a route fails with. Its kind gives the status, and anything in its message that looks like a secret is hidden.
pub struct ApiError(pub Diagnostic);

impl From<Diagnostic> for ApiError {
    fn from(error: Diagnostic) -> Self {
        Self(error)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let status = match self.0.kind {
            Kind::Invalid => StatusCode::BAD_REQUEST,
            Kind::Missing => StatusCode::NOT_FOUND,
            Kind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        };
        let body = ErrorBody::from(self.0);
        (status, Json(ErrorBody { error: mask(&body.error), ..body })).into_response()
    }
}
