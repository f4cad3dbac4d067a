"""Requests generated from the OpenAPI spec, valid and not."""

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance


@pytest.mark.parametrize("mode", schemathesis.GenerationMode)
@pytest.mark.long
def test_no_generated_request_gets_a_5xx_or_a_reply_outside_the_spec(server, mode):
    run_id = server.begin("await agent('echo one'); await agent('exit 1')")
    server.result(run_id)
    schema = schemathesis.openapi.from_url(f"{server.url}/openapi.json")

    @settings(max_examples=10, suppress_health_check=list(HealthCheck))
    @given(data=st.data(), is_real=st.booleans())
    def ask(operation, data, is_real):
        case = data.draw(operation.as_strategy(generation_mode=mode))
        if is_real and "runId" in case.path_parameters:  # or nearly all would end at a 404
            case.path_parameters["runId"] = run_id
        reply = case.call(headers=server.headers)
        case.validate_response(reply, checks=[not_a_server_error, response_schema_conformance])

    for found in schema.get_all_operations():
        operation = found.ok()
        can_be_wrong = operation.body or operation.query or operation.path_parameters
        if can_be_wrong or mode.is_positive:
            ask(operation)
