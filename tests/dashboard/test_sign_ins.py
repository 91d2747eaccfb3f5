from qwp.dashboard.access.sign_ins import AGE_LIMIT, IDLE_LIMIT, MOST, SignIns


def test_a_sign_in_ends_when_idle():
    sign_ins = SignIns()
    mine = sign_ins.begin(now=0)
    sign_ins.record_use(mine, now=100)
    assert sign_ins.is_valid(mine, now=IDLE_LIMIT + 99)
    assert not sign_ins.is_valid(mine, now=IDLE_LIMIT + 100)


def test_a_sign_in_ends_when_old_however_much_it_is_used():
    sign_ins = SignIns()
    mine = sign_ins.begin(now=0)
    for now in range(0, AGE_LIMIT, 3600):
        assert sign_ins.is_valid(mine, now)
        sign_ins.record_use(mine, now)
    assert not sign_ins.is_valid(mine, now=AGE_LIMIT)


def test_one_too_many_ends_the_sign_in_that_was_idle_for_longest():
    sign_ins = SignIns()
    ids = [sign_ins.begin(now) for now in range(MOST)]
    sign_ins.record_use(ids[0], now=MOST)
    ids.append(sign_ins.begin(now=MOST))
    assert [each for each in ids if not sign_ins.is_valid(each, now=MOST)] == [ids[1]]
