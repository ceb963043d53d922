import torch

from mbrl.nets.averaging import Averaging


def test_the_average_worked_by_hand():
    weight = torch.zeros(1)
    averaging = Averaging([weight])
    for latest, average in ((4, 1), (8, 2.75)):
        with averaging.latest():
            weight += 4
            assert weight == latest
            averaging.take_in(4)
        assert weight == average


def test_an_edit_moves_the_latest_weights_too():
    weight = torch.zeros(1)
    averaging = Averaging([weight])
    with averaging.latest():
        weight += 4
        averaging.take_in(2)
    weight += 10
    with averaging.latest():
        assert weight == 14


def test_a_saved_lead_loads_onto_the_device_of_the_weights():
    averaging = Averaging([torch.zeros(1, device="meta")])
    averaging.load_state_dict(Averaging([torch.zeros(1)]).state_dict())
    assert averaging.leads[0].is_meta
