//! The OpenAPI document, which is put together from the routes' annotations.

use serde_json::{Value, json};
use utoipa::OpenApi;

use super::route::{BASE_PATH, Route};
use crate::failure::Failure;

const DESCRIPTION: &str = "The operations of a warchain node, with the JSON of its command line. Later releases only \
    add fields. For JSON lines, the schema is that of each line. An answer that fails after it has begun is \
    broken off; a listing first gets a line with `error`.";
const TOKEN: &str = "The content of the file `http-token` in the repository, or a token from `warchain token add`. \
    An operation's `x-role` is the least role that it needs.";
const STATUSES: &str = "400 refused input, 401 no valid token, 403 under embargo or not allowed for the role, \
    404 not here, 409 the name is taken, 410 erased, \
    429 busy, 451 blocked, 5xx the server's fault";

#[derive(utoipa::OpenApi)]
#[openapi(components(schemas(Failure)))]
struct Shared;

pub(super) fn document(routes: &[Route]) -> Value {
    let mut merged = Shared::openapi();
    routes.iter().for_each(|route| merged.merge(route.document.clone()));
    let mut document = json!(merged);
    let license = json!({"name": "Apache-2.0", "identifier": "Apache-2.0"});
    document["info"] =
        json!({"title": "warchain", "version": "1", "description": DESCRIPTION, "license": license});
    document["servers"] = json!([{"url": BASE_PATH}]);
    let components = &mut document["components"];
    components["securitySchemes"] =
        json!({"token": {"type": "http", "scheme": "bearer", "description": TOKEN}});
    let content = json!({"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}});
    components["responses"] = json!({"Error": {"description": STATUSES, "content": content}});
    correct_options(&mut components["schemas"]);
    for route in routes {
        let operation = &mut document["paths"][&route.path][route.method.as_str().to_lowercase()];
        if let Some(role) = route.role {
            operation["x-role"] = json!(role);
        }
        operation["responses"]["default"] = json!({"$ref": "#/components/responses/Error"});
    }
    document
}

/// Corrects what utoipa assumes about an `Option`, throughout `schema`.
fn correct_options(schema: &mut Value) {
    // A flattened `None` adds no fields. It is not null.
    for part in schema.get_mut("allOf").and_then(Value::as_array_mut).into_iter().flatten() {
        if part["oneOf"][1]["type"] == "null" {
            *part = json!({"anyOf": [part["oneOf"][0], {}]});
        }
    }
    // Any other `None` is written as null. A field that is left out instead has `#[schema(nullable = false)]`.
    let may_be_null = |field: &Value| {
        let choices = |key| field[key].as_array().into_iter().flatten();
        choices("type").chain(choices("oneOf").map(|it| &it["type"])).any(|it| it == "null")
    };
    let fields = schema["properties"].as_object().into_iter().flatten();
    let nullable =
        Vec::from_iter(fields.filter(|(_, field)| may_be_null(field)).map(|(name, _)| json!(name)));
    if !nullable.is_empty() {
        schema["required"] =
            schema["required"].as_array().into_iter().flatten().cloned().chain(nullable).collect();
    }
    match schema {
        Value::Object(members) => members.values_mut().for_each(correct_options),
        Value::Array(items) => items.iter_mut().for_each(correct_options),
        _ => {}
    }
}
