from dico_edge.base.files import cache_dir, remember, remembered


def test_a_cached_fact_with_any_bit_flipped_is_forgotten_or_unchanged(monkeypatch, tmp_path):
    monkeypatch.setenv("DICO_EDGE_CACHE", str(tmp_path))
    fact = {"on_cpu": ["Pad"], "seconds": 0.125}
    remember("fact", fact)
    assert remembered("fact") == fact
    (file,) = (cache_dir() / "facts").iterdir()
    whole = file.read_bytes()
    for bit in range(8 * len(whole)):
        damaged = bytearray(whole)
        damaged[bit // 8] ^= 1 << bit % 8
        file.write_bytes(damaged)
        assert remembered("fact") in (None, fact)
