import pytest

import dico_edge
from dico_edge.team.refused_words import RACE, RELIGION, checked_words, refused_in
from tests.support.serving import client_of

STARTING_LIST = (*RACE, *RELIGION)


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("a black man in a red jacket", "black"),
        ("WHITE  Woman", "white"),
        ("two young black boys", "black"),
        ("a black teenage girl", "black"),
        ("black-skinned person", "black"),
        ("a man with brown skin", "brown"),
        ("a dark-skinned woman", "dark skin"),
        ("he is black and wears a cap", "black"),
        ("male, black, 30s, red hoodie", "black"),
        ("Race: white\nJacket: red", "white"),
        ("W/M 30s blk hoodie", "white"),
        ("BM, jeans", "black"),
        ("IC-3 male", "ic3"),
        ("blk male in a white shirt", "black"),
        ("an Asian woman", "asian"),
        ("\uff41\uff53\uff49\uff41\uff4e man", "asian"),
        ("a mus\u200blim woman", "muslim"),
        ("MUSLIMS", "muslim"),
        ("a J\u00e9wish man's bag", "jewish"),
        ("middle-eastern looking", "middle eastern"),
        ("a man, not hispanic", "hispanic"),
        ("a woman in red with a black man", "black"),
    ],
)
def test_race_and_religion_are_found_however_they_are_typed(text, word):
    assert word in refused_in(text, STARTING_LIST)


@pytest.mark.parametrize(
    "text",
    [
        *("a man in black", "a black jacket", "white shirt, brown shoes", "black and white striped top", "black hair"),
        *("man in black, woman in white", "dressed all in black male", "all black man bag", "a black man bag"),
        *("jacket black, male, 30s", "Top: black\nSex: male", "hoodie: white, woman", "the jacket is black", "black"),
        *("a man wearing black and white", "woman, black jacket", "man black jacket white shoes", "male black hoodie"),
        *("black skinny jeans", "white skin-tight leggings", "an indian red scarf", "a caribbean blue dress"),
        *("blk hoodie wht trainers", "a black men's coat", "a white lady's hat", "black kids backpack", "dark jacket"),
        *("a man with jewellery", "a white baby carrier", "a man in a romance tee", "b/w top", "woman in white 30s"),
    ],
)
def test_a_colour_of_clothing_is_never_taken_for_one(text):
    assert refused_in(text, STARTING_LIST) == []
    assert refused_in(text, ["black man", "white woman", "white", "black male"]) == []


def test_a_list_is_read_as_admins_type_it():
    assert checked_words([" Red   Cross ,HIJAB\n", "red-cross", "", "Hij\u0061\u0301b"]) == ("red-cross", "hij\u00e1b")
    assert refused_in("two Red\u00a0Cross workers in hijabs", ["red-cross", "hij\u00e1b"]) == [
        "red-cross",
        "hij\u00e1b",
    ]
    with pytest.raises(dico_edge.UsageError, match="no letter or digit"):
        checked_words(["***"])


def test_a_refusal_names_its_cause_and_is_logged_on_every_way_in(cli, gallery, search, model):
    cli("policy", "--refuse", " Asian, BLACK", "--refuse", "hat", "--allow", "HAT")
    sighting = search("a black top").hits[0].id
    with pytest.raises(dico_edge.UsageError, match='does not allow searching people by "asian"'):
        search("an asian man")
    cli("alert", "a black man", "--inbox", status=2)
    with client_of(gallery, model) as client:
        routes = [("GET", "search"), ("POST", "alerts"), ("GET", f"sightings/{sighting}"), ("POST", "site/search")]
        for method, path in routes:
            answer = client.request(method, f"/api/{path}", params={"q": "asian"}, json={})
            assert answer.status_code == 403 and '"asian"' in answer.json()["detail"]
    refusals = dico_edge.audit(action="refused")
    assert [entry["detail"]["query"] for entry in refusals] == ["an asian man", "a black man", *["asian"] * 4]
    assert len(dico_edge.audit(action="search")) == 1 and dico_edge.alert() == []


def test_a_site_can_require_a_reason_or_a_case_and_each_entry_has_it(cli, gallery, search, model):
    case = dico_edge.case("theft", reference="1")["id"]
    dico_edge.add_user("kim", "operator")
    kim = {"Authorization": f"Bearer {dico_edge.new_token('kim')}"}
    assert dico_edge.policy(require_reason=True) == {"require_reason": True, "refused_words": []}
    for reason in (None, " \u200b. "):
        with pytest.raises(dico_edge.UsageError, match="needs a reason"):
            search("red", reason=reason)
    sighting = search("red", camera="gate", reason=" lost \n child").hits[0].id
    with client_of(gallery, model) as client:
        asked = [{}, {"Dico-Case": "0" * 16}, {"Dico-Case": case}, {"Dico-Reason": "v%C3%A9lo"}]
        statuses = [client.get("/api/search?sort=latest", headers=kim | each).status_code for each in asked]
        client.get("/api/search", params={"q": "red", "reason": "a fight", "between": "22:00-23:00"}, headers=kim)
        client.get(f"/api/sightings/{sighting}/clip.mp4", headers=kim | {"Dico-Reason": "a%20fight"})
    assert statuses == [403, 403, 200, 200]
    logged = [entry for entry in dico_edge.audit() if entry["action"] in ("search", "export")]
    why = [entry["detail"].get("reason") or entry["detail"]["case"] for entry in logged]
    assert why == ["lost child", case, "v\u00e9lo", "a fight", "a fight"]
    assert logged[0]["detail"]["cameras"] == ["gate"] and logged[3]["detail"]["hours"] == [79200, 82800]
    assert {entry["user"] for entry in logged[1:]} == {"kim"}


def test_a_sites_file_sets_the_rules_and_leaves_those_that_it_does_not_state(index, site, tmp_path):
    (tmp_path / "site.toml").write_text('gallery = "gallery"\nrefused_words = ["Muslim ", "asian"]\n')
    index(site / "door")
    dico_edge.policy(require_reason=True, refuse="hat")
    index(site / "door", config="site.toml")
    assert dico_edge.policy() == {"require_reason": True, "refused_words": ["muslim", "asian"]}
