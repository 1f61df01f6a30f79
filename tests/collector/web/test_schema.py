"""Generated requests, valid and not, against the application in this process."""

import schemathesis
from hypothesis import given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error


def test_no_request_gets_a_5xx(site, admin):
    schema = schemathesis.openapi.from_dict(site.json("/openapi.json", None))
    vehicle = site.lake.vehicle("van-a")
    operations = [result.ok() for result in schema.get_all_operations()]
    modes = list(schemathesis.GenerationMode)
    times = st.one_of(st.dates(), st.datetimes()).map(lambda when: when.isoformat())
    statuses = set()

    @settings(max_examples=8)
    @given(data=st.data())
    def ask(cases, data):
        case = data.draw(cases)
        # Left to chance, hardly a request would get past the tenant and the period.
        known = {"tenant": "acme", "vehicle": vehicle}
        case.path_parameters = {k: known.get(k, v) for k, v in (case.path_parameters or {}).items()}
        for name in {"from", "to"} & set(case.query or ()):
            case.query[name] = data.draw(st.one_of(times, st.just(case.query[name])))
        case.headers = {"Authorization": f"Bearer {admin}"}
        response = case.call(app=site.client.app, base_url="http://127.0.0.1")
        case.validate_response(response, checks=[not_a_server_error])
        statuses.add(response.status_code)

    for operation in operations:
        operation.app = site.client.app
        usable = modes if operation.query else modes[:1]
        ask(st.one_of([operation.as_strategy(generation_mode=mode) for mode in usable]))
    assert {200, 422} <= statuses
