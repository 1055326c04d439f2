(** Finite laws over exact rationals, as lists of values with weights. A value may be listed twice.
    Unnormalised beliefs and their linear combinations have the same type. *)

From Coq Require Export Setoid Morphisms.
From AbselVerify Require Export Keys.

Definition law (T : Type) := list (T * Qc).

(** Expectation. *)
Fixpoint E {T} (d : law T) (f : T -> Qc) : Qc :=
  match d with [] => 0 | (x, w) :: rest => w * f x + E rest f end.

Definition ind (b : bool) : Qc := if b then 1 else 0.
Definition Pr {T} (d : law T) (event : T -> bool) := E d (fun x => ind (event x)).
Definition mass {T} (d : law T) := E d (fun _ => 1).
Definition possible {T} (d : law T) (x : T) := In x (map fst d).
Definition is_law {T} (d : law T) := (forall x w, In (x, w) d -> 0 < w) /\ mass d = 1.
Definition same_law {T} (d d' : law T) := forall f, E d f = E d' f.

Definition frac (n : Z) (d : positive) : Qc := Q2Qc (n # d).
Definition weighs {T} (x : T) (n : Z) (d : positive) := (x, frac n d).
Definition surely {T} (x : T) : law T := [(x, 1)].
Definition scale {T} (c : Qc) (d : law T) : law T := map (fun e => (fst e, c * snd e)) d.
Definition push {S T} (f : S -> T) (d : law S) : law T := map (fun e => (f (fst e), snd e)) d.
Definition bind {S T} (d : law S) (k : S -> law T) : law T :=
  flat_map (fun e => scale (snd e) (k (fst e))) d.
Definition restrict {T} (event : T -> bool) (d : law T) : law T :=
  filter (fun e => event (fst e)) d.

(** Under [d], the law of [part] given [rest] is [q rest]. *)
Definition has_law_given {T G W} (d : law T) (part : T -> G) (rest : T -> W) (q : W -> law G) :=
  same_law (push (fun t => (rest t, part t)) d)
    (bind d (fun t => push (pair (rest t)) (q (rest t)))).

Section Expectation.
Context {S T : Type}.
Implicit Types (d : law T) (f g : T -> Qc).

Lemma E_possible d f g : (forall x, possible d x -> f x = g x) -> E d f = E d g.
Proof.
  unfold possible. induction d as [|[x w] d IH]; cbn; intros Hfg; [easy|]. rewrite Hfg, IH; auto.
Qed.

Lemma E_ext d f g : (forall x, f x = g x) -> E d f = E d g.
Proof. auto using E_possible. Qed.

Lemma E_plus d f g : E d (fun x => f x + g x) = E d f + E d g.
Proof. induction d as [|[] d IH]; cbn; rewrite ?IH; ring. Qed.

Lemma E_times d c f : E d (fun x => c * f x) = c * E d f.
Proof. induction d as [|[] d IH]; cbn; rewrite ?IH; ring. Qed.

Lemma E_const d c : E d (fun _ => c) = c * mass d.
Proof. unfold mass. rewrite <- E_times. apply E_ext. intro. ring. Qed.

Lemma E_zero d f : (forall x, possible d x -> f x = 0) -> E d f = 0.
Proof. intros Hf. rewrite (E_possible _ _ _ Hf), E_const. ring. Qed.

Lemma E_app d d' f : E (d ++ d') f = E d f + E d' f.
Proof. induction d as [|[] d IH]; cbn; rewrite ?IH; ring. Qed.

Lemma E_surely x f : E (surely x) f = f x.
Proof. cbn. ring. Qed.

Lemma E_scale c d f : E (scale c d) f = c * E d f.
Proof. unfold scale. induction d as [|[] d IH]; cbn; rewrite ?IH; ring. Qed.

Lemma E_push (k : S -> T) (d : law S) f : E (push k d) f = E d (fun x => f (k x)).
Proof. unfold push. induction d as [|[] d IH]; cbn; now rewrite ?IH. Qed.

Lemma E_bind (d : law S) (k : S -> law T) f : E (bind d k) f = E d (fun x => E (k x) f).
Proof.
  unfold bind. induction d as [|[] d IH]; [easy|]. cbn [flat_map]. now rewrite E_app, E_scale, IH.
Qed.

Lemma E_restrict event d f : E (restrict event d) f = E d (fun x => ind (event x) * f x).
Proof.
  unfold restrict. induction d as [|[x w] d IH]; [easy|].
  cbn. destruct (event x); cbn; rewrite IH; ring.
Qed.
End Expectation.

#[export] Instance E_proper {T} (d : law T) : Proper (pointwise_relation T eq ==> eq) (E d).
Proof. intros f g. apply E_ext. Qed.

Lemma ind_and a b : ind (a && b) = ind a * ind b.
Proof. destruct a, b; cbn; ring. Qed.

Lemma surely_is_law {T} (x : T) : is_law (surely x).
Proof.
  split; [|exact (E_surely x (fun _ => 1))].
  intros y w [Hw%(f_equal snd)|[]]. cbn [snd] in Hw. now subst.
Qed.

Lemma positive_nonzero (c : Qc) : 0 < c -> c <> 0.
Proof. intros Hc ->. now apply Qclt_not_eq in Hc. Qed.

Lemma E_given {T G W} (d : law T) (part : T -> G) (rest : T -> W) q :
  has_law_given d part rest q ->
  forall F, E d (fun t => F (rest t) (part t)) = E d (fun t => E (q (rest t)) (F (rest t))).
Proof.
  intros Hq F. specialize (Hq (fun p => F (fst p) (snd p))).
  rewrite E_push, E_bind in Hq. setoid_rewrite E_push in Hq. exact Hq.
Qed.

(** Laws that agree on events agree on expectations. *)
Lemma same_on_events {T} `{Key T} (d d' : law T) :
  (forall event, Pr d event = Pr d' event) -> same_law d d'.
Proof.
  intros Hevents.
  assert (Hon : forall xs f,
    E d (fun x => ind (member x xs) * f x) = E d' (fun x => ind (member x xs) * f x)).
  { induction xs as [|k xs IH]; intros f; [rewrite !E_zero; intros; cbn; easy || ring|].
    assert (Hsplit : forall x, ind (member x (k :: xs)) * f x
      = f k * ind (x =? k) + ind (member x xs) * (ind (negb (x =? k)) * f x)).
    { intros x. unfold member. cbn. destruct (same_spec x k) as [->|]; cbn; ring. }
    setoid_rewrite Hsplit. rewrite !E_plus, !E_times, IH. do 2 f_equal. apply Hevents. }
  intros f. specialize (Hon (map fst d ++ map fst d') f).
  etransitivity; [|etransitivity; [exact Hon|]]; apply E_possible; intros x Hx;
    rewrite (proj2 (member_In _ _)) by auto using in_or_app; cbn; ring.
Qed.

Lemma E_swap {S T} (d : law S) (d' : law T) (F : S -> T -> Qc) :
  E d (fun x => E d' (F x)) = E d' (fun y => E d (fun x => F x y)).
Proof.
  induction d as [|[x w] d IH]; cbn [E]; [now rewrite E_zero|]. now rewrite E_plus, E_times, IH.
Qed.

Lemma E_sure {T} (d : law T) c : is_law d -> E d (fun _ => c) = c.
Proof. intros [_ Hd]. rewrite E_const, Hd. ring. Qed.

Lemma possible_push {S T} (f : S -> T) d y :
  possible (push f d) y -> exists x, f x = y /\ possible d x.
Proof.
  unfold possible, push. rewrite map_map. intros (e & <- & He)%in_map_iff.
  exists (fst e). auto using in_map.
Qed.

Lemma times_positive (c d : Qc) : 0 < c -> 0 < d -> 0 < c * d.
Proof. intros. rewrite <- (Qcmult_0_l d). now apply Qcmult_lt_compat_r. Qed.

Lemma push_is_law {S T} (f : S -> T) d : is_law d -> is_law (push f d).
Proof.
  intros [Hd Hmass]. split; [|unfold mass; now rewrite E_push].
  intros y w ([x w'] & [= _ <-] & Hx)%in_map_iff. eauto.
Qed.

Lemma bind_is_law {S T} (d : law S) (k : S -> law T) :
  is_law d -> (forall x, is_law (k x)) -> is_law (bind d k).
Proof.
  intros [Hd Hmass] Hk. split.
  - intros y w ([x u] & Hx & ([z v] & [= _ <-] & Hz)%in_map_iff)%in_flat_map.
    apply times_positive; [eauto | now apply (proj1 (Hk x) z)].
  - unfold mass. rewrite E_bind. etransitivity; [|exact Hmass]. apply E_ext. intros x. apply Hk.
Qed.

Lemma E_monotone {T} (d : law T) f g : (forall x w, In (x, w) d -> 0 < w) ->
  (forall x, possible d x -> f x <= g x) -> E d f <= E d g.
Proof.
  unfold possible. induction d as [|[x w] d IH]; intros Hd Hfg; cbn [E]; [apply Qcle_refl|].
  apply Qcplus_le_compat; [|apply IH; intros; [eapply Hd | apply Hfg]; right; eassumption].
  rewrite !(Qcmult_comm w). apply Qcmult_le_compat_r; [apply Hfg | eapply Qclt_le_weak, Hd];
    now left.
Qed.

Lemma weights_positive {T} (d : law T) event x :
  (forall x w, In (x, w) d -> 0 < w) -> possible d x -> event x = true -> 0 < Pr d event.
Proof.
  intros Hd ([y w] & <- & Hx)%in_map_iff Hevent. pose proof (Hd _ _ Hx) as Hw.
  apply in_split in Hx as (front & back & ->).
  assert (Hpart : forall part, incl part (front ++ (y, w) :: back) -> 0 <= Pr part event).
  { intros part Hpart. rewrite <- (E_zero part (fun _ => 0)) by easy.
    apply E_monotone; [eauto|]. intros z _. now destruct (event z). }
  unfold Pr. rewrite E_app. cbn [E fst] in *. rewrite Hevent. apply (Qclt_le_trans _ _ _ Hw).
  replace w with (0 + (w * ind true + 0)) at 1 by (cbn [ind]; ring).
  repeat apply Qcplus_le_compat; [|apply Qcle_refl|]; apply Hpart; auto with datatypes.
Qed.

Lemma possible_positive {T} (d : law T) event x :
  is_law d -> possible d x -> event x = true -> 0 < Pr d event.
Proof. intros [Hd _]. now apply weights_positive. Qed.

Lemma possible_through {S T} `{Key T} (d : law S) (d' : law T) (g : S -> T) x :
  is_law d -> (forall f, E d (fun x => f (g x)) = E d' f) -> possible d x -> possible d' (g x).
Proof.
  intros Hd Hsame Hx. destruct (member (g x) (map fst d')) eqn:Hin; [now apply member_In|].
  destruct (positive_nonzero _ (possible_positive d (fun y => g x =? g y) x Hd Hx (same_refl _))).
  unfold Pr. rewrite (Hsame (fun y => ind (g x =? y))). apply E_zero. intros y Hy%member_In.
  destruct (same_spec (g x) y); [congruence | easy].
Qed.

Lemma possible_pushed {S T} (f : S -> T) d x : possible d x -> possible (push f d) (f x).
Proof.
  unfold possible, push. rewrite map_map. cbn [fst]. rewrite <- (map_map fst). apply in_map.
Qed.

Lemma possible_bind {S T} (d : law S) (k : S -> law T) y :
  possible (bind d k) y <-> exists x, possible d x /\ possible (k x) y.
Proof.
  unfold possible, bind, scale.
  induction d as [|[x w] d IH]; [split; [easy | now intros (? & [] & _)]|].
  cbn [flat_map map fst snd In]. rewrite map_app, in_app_iff, IH, map_map. cbn [fst].
  split; [intros [?|(z & ? & ?)] | intros (z & [<-|?] & ?)]; eauto.
Qed.
